-- Notes how far SQL has come, and drops the journal up to there. Each step leaves a mark in `marks`, of the
-- bytes written up to a results id, for `trim`. It is not `done` if Redis has lost that entry of the journal.
local fleet = require('frame.fleet')
local idle_workers = require('pace.idle_workers')
local journal = require('frame.journal')
local keys = require('frame.keys')
local transition = require('frame.transition')
local units = require('frame.units')

local MARKS_A_KEEP = 64

local REQUEST = {
  journal = 'string', -- the last ids stored
  results = 'string',
  written_bytes = 'number', -- the running totals as of that journal entry
  failed = 'number',
  seq = 'number',
  dead = 'number', -- the dead letters in SQL
}

return transition.by_leader(REQUEST, function(tx, request)
  local output, bytes = journal.output(tx), request.written_bytes
  if redis.call('XDEL', keys.journal, request.journal) == 0 then return { done = output.stored_seq == request.seq } end
  if journal.is_full(tx) then idle_workers.wake_by(tx) end
  redis.call('XTRIM', keys.journal, 'MINID', request.journal)

  local before_last = redis.call('LINDEX', keys.marks, -2)
  local from = before_last and tonumber(before_last:match('^%d+')) or output.trimmed_bytes
  local bytes_a_mark = math.min(2 ^ 20, fleet.settings(tx).keep_bytes / MARKS_A_KEEP)
  if bytes - from < bytes_a_mark then redis.call('RPOP', keys.marks) end
  redis.call('RPUSH', keys.marks, units.digits(bytes) .. ' ' .. request.results)
  output.stored_bytes, output.results_stored = bytes, request.results
  output.failed_stored, output.dead_stored = request.failed, request.dead
  output.stored_seq = request.seq
  return { done = true }
end)
