-- A task as Redis holds it: a MessagePack map, which leaves out whatever has its default value.
-- Rust writes the first five groups. No script looks into the payload, the chain or the guide.
local strict = require('frame.strict')

local tasks = {}

local TASK = strict.sparse({
  id = '',
  payload = '',
  asked = '', -- the name that it gave its endpoint, if that is not its lane's
  tags = '',
  reuse = '', -- the task's own setting, as text
  request = '', -- its fingerprint, while it may share a call
  at = '', -- its result's `task_order`: see crates/model/src/row.rs
  kept = '', -- cells that come back with its result

  folded = '', -- see allowances.lua
  circle = 0, -- the same for tasks that fall under the same allowances

  -- See chains.lua.
  chain = '',
  guide = '', -- how a worker is to read its answer
  later = 0, -- the most that its sequels can cost; below 0 if that is not known
  parent = '',
  page = 0,
  items_before = 0,
  saw_empty = false, -- its page has come back empty once

  -- See tickets.lua.
  collect = false,
  ticket = '',
  ticket_until = 0,
  ticket_charge = false,
  paid_class = '', -- that of its submit, if that was in this round
  rechecks = false, -- the ticket is from an earlier round
  ticket_expired = false, -- which gave it up
  is_cancelled = false,

  account = '', -- the id of the one that it stays with, for its ticket or its cursor
  avoids = '', -- that of one at which it keeps failing

  -- See routes.lua.
  way = '', -- while it moves
  failures_here = 0,
  failed_sent_at = 0,

  -- See allotments.lua.
  clients = false,
  held = 0,

  listing = '', -- see twin_index.lua
  was_let_down = false, -- an answer that it was to get could not be used

  attempts = 0,
  confirmed = 0,
  unknown = 0,
  paid = 0, -- in money
  billed = false, -- a call for it was or may have been paid for, so the next one is a retry
  overcharged = false,
  erred = false, -- its failure has counted against the endpoint
  batch_failures = 0,
  alone = false, -- it is not sent in batches
  lost = false, -- a late reply may still come, so its whereabouts are kept

  -- See patience.lua.
  failure = '',
  failing_for = 0,
  failed_at = 0,
  delay = 0,
  rested = 0,

  -- See suspects.lua.
  refusals = 0,
  refused_at = '0',
  strikes = 0,
  suspect = false,
  struck_at = 0,
  seen_successes = 0,
  seen_refused = 0,
  seen_innocents = 0,
})

function tasks.adopt(fields) return setmetatable(fields, TASK) end

function tasks.unpack(packed) return setmetatable(cmsgpack.unpack(packed), TASK) end

tasks.pack = cmsgpack.pack

return tasks
