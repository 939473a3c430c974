-- Making calls of tasks. A call is granted its share of every limiter, its credits and its tasks together,
-- or nothing.
--
-- A grant is what one claim has gathered: its packed `calls`, of which there may be `room`, and if a limiter
-- has stopped it, that limiter's name as `binding` and when it will be `ready_at`.
local allotments = require('money.allotments')
local allowances = require('money.allowances')
local calls = require('calls.calls')
local ending = require('queue.ending')
local jobs = require('queue.jobs')
local lanes = require('queue.lanes')
local limiters = require('pace.limiters')
local patience = require('calls.patience')
local reservations = require('money.reservations')
local shortage = require('money.shortage')
local strict = require('frame.strict')
local tasks = require('queue.tasks')
local twins = require('reuse.twins')
local units = require('frame.units')
local windows = require('pace.windows')

local sending = {}

-- Bounds on one script's work. A step is a look at one lane.
local TASKS_A_CLAIM, BYTES_A_CLAIM, STEPS_A_CLAIM = 256, 2 ^ 20, 128

function sending.begin(tx, room)
  return strict.seal({
    limiters = limiters.all(tx),
    room = room,
    calls = {},
    binding = false,
    ready_at = math.huge,
    tasks = 0,
    bytes = 0,
    steps = 0,
  })
end

function sending.is_at_its_bounds(grant)
  return grant.tasks >= TASKS_A_CLAIM or grant.bytes >= BYTES_A_CLAIM or grant.steps >= STEPS_A_CLAIM
end

function sending.is_done(grant)
  local is_full = #grant.calls >= grant.room
  return grant.binding or is_full or sending.is_at_its_bounds(grant)
end

-- How many calls of that cost and usage the limiters allow, up to `most`.
function sending.allowed(tx, grant, cost, usage, most)
  local count, binding, seconds = limiters.allow(tx, grant.limiters, cost, usage, most)
  if binding then
    grant.binding, grant.ready_at = binding, tx.now + math.ceil(seconds * units.SECOND)
  end
  return count
end

-- The packed task of an entry that has left its lane with its credits, if it is to be sent. If not, it has ended or
-- waits elsewhere.
local function cleared(tx, lane, price, entry)
  local job, task = lane.job, lanes.task_of(entry)
  local verdict, had = patience.verdict(tx, lane, task), task.held
  local client = not verdict and allotments.take(tx, lane, task, price)
  if not (verdict or client) and twins.may_call(tx, lane, task) then
    return had + task.held > 0 and tasks.pack(task) or lanes.packed_of(entry)
  end
  reservations.send(tx, job, -price)
  if verdict then
    ending.finish_waiting(tx, lane, task, verdict)
  elseif client then
    reservations.release(tx, job, price)
    shortage.set_aside(tx, lane, task, client)
  end
end

-- Adds the tasks of entries that have left their lane to the list `into`, each after `header`.
-- Returns how many they were.
function sending.load(tx, grant, lane, price, entries, header, into)
  local before, count, bytes = #into, 0, 0
  local are_all_sent = lane.kind == 'new'
    and not allowances.are_in_force(tx)
    and (not lane.job.has_askers or twins.let_all_call(lane, entries))
  header = header .. calls.task_header(lane, price)
  reservations.send(tx, lane.job, price * #entries)
  for i = 1, #entries do
    local packed = lanes.packed_of(entries[i])
    bytes = bytes + #packed
    if not are_all_sent then packed = cleared(tx, lane, price, entries[i]) end
    if packed then
      count = count + 1
      into[before + count] = header .. packed
    end
  end
  grant.tasks, grant.bytes, tx.fleet.in_flight = grant.tasks + #entries, grant.bytes + bytes, tx.fleet.in_flight + count
  lane.job.calls = lane.job.calls + count
  return count
end

-- Rejects the tasks at the front of a lane if no window could ever hold them, as after an edit of the config.
-- Returns whether it did.
function sending.reject_too_large(tx, grant, lane)
  local most_credits, most_usage = windows.largest_call(tx)
  if lanes.price(lane) <= most_credits and lane.class.usage <= most_usage then return false end
  local verdict = ending.verdict('rejected', 'too_large', 'Its call could never fit limits.windows as they now are.')
  local count = math.min(lanes.length(lane), jobs.group_size(lane.job, TASKS_A_CLAIM - grant.tasks))
  for _, entry in ipairs(lanes.pop(lane, count)) do
    ending.finish_waiting(tx, lane, lanes.task_of(entry), verdict)
  end
  grant.tasks = grant.tasks + count
  return true
end

-- Makes a call for each of the entries, which have left their lane and are allowed and paid for.
function sending.send_entries(tx, grant, lane, price, entries)
  local count =
    sending.load(tx, grant, lane, price, entries, calls.header(tx.now, lane.endpoint.path, false), grant.calls)
  limiters.take(tx, grant.limiters, price * count, lane.class.usage * count, count)
end

-- Makes a call for each of up to `most` tasks at the front of the lane. The job can pay for one at least.
function sending.send_singly(tx, grant, lane, most)
  local price = lanes.price(lane)
  most = math.min(most, lanes.length(lane), grant.room - #grant.calls, TASKS_A_CLAIM - grant.tasks)
  local count = sending.allowed(tx, grant, price, lane.class.usage, jobs.group_size(lane.job, most))
  count = count > 0 and reservations.affordable(tx, lane.job, lane.need, price, count, 0) or 0
  if count > 0 then sending.send_entries(tx, grant, lane, price, lanes.pop(lane, count)) end
end

return sending
