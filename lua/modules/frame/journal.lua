-- What SQL has yet to store. A transition adds one entry to the `journal` stream for everything it did:
-- its attempts, events and jobs, and how far the results stream has come.
local fleet = require('frame.fleet')
local keys = require('frame.keys')
local records = require('frame.records')
local units = require('frame.units')

local journal = {}

local EVENTS_KEPT = 10000

-- The bytes of results and journal that have been written, stored in SQL, and trimmed from Redis.
local OUTPUT = {
  written_bytes = 0,
  stored_bytes = 0,
  trimmed_bytes = 0,
  results_stored = '',
  stored_seq = 0, -- the number of SQL's last row. If SQL has later ones, Redis may have lost what they came from.
  failed_stored = 0,
  dead_stored = 0,
}

function journal.output(tx) return records.open(tx, keys.output, OUTPUT) end

-- Trimming cannot pass SQL, so nothing may add results while all of `results.keep` waits for SQL. What has been
-- stored may wait for a consumer group, up to as much again.
function journal.is_full(tx)
  if not tx.fleet.restored then return false end
  local output, keep = journal.output(tx), fleet.settings(tx).keep_bytes
  return output.written_bytes - output.stored_bytes >= keep or output.written_bytes - output.trimmed_bytes >= 2 * keep
end

local function entry(tx)
  local mine = tx.own[journal]
  if not mine.log then
    mine.log, mine.window, mine.results_to, mine.bytes = { attempts = {}, events = {}, jobs = {} }, '', '', 0
  end
  return mine
end

-- `kind` is 'attempts', 'events' or 'jobs'. The row may be filled in further until the transition ends.
function journal.add(tx, kind, row)
  local rows = entry(tx).log[kind]
  rows[#rows + 1] = row
  return row
end

function journal.add_reconciliation(tx, row) entry(tx).window = row end

function journal.note_result(tx, id, bytes)
  local pending = tx.own[journal]
  if not pending.log then entry(tx) end
  pending.results_to, pending.bytes = id, pending.bytes + bytes
end

function journal.announce(tx, kind, job, text, is_cleared)
  local fields = { 'kind', kind, 'job', job, 'text', text }
  if is_cleared then
    fields[7], fields[8] = 'cleared', 'true'
  end
  redis.call('XADD', keys.events, 'MAXLEN', '~', EVENTS_KEPT, '*', unpack(fields))
  journal.add(tx, 'events', { at = tx.now, kind = kind, job = job, text = text })
end

function journal.flush(tx)
  local pending = tx.own[journal]
  if not pending.log then return end
  local output, log = journal.output(tx), cmsgpack.pack(pending.log)
  output.written_bytes = output.written_bytes + math.floor(pending.bytes) + #log
  -- stylua: ignore
  redis.call('XADD', keys.journal, '*', 'log', log, 'window', pending.window, 'results_to', pending.results_to,
    'written_bytes', units.digits(output.written_bytes), 'failed', units.digits(tx.fleet.failed))
end

return journal
