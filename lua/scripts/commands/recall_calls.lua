-- Cancels gateways' calls, whose whereabouts are kept, so that it costs the same however many tasks wait.
-- Replies with the ids that it `ended`, and with those that are `in_flight` or have a ticket, and buy no more.
-- Only the first `done` of the ids have been seen to, and none while results wait for SQL.
local ending = require('queue.ending')
local jobs = require('queue.jobs')
local journal = require('frame.journal')
local keys = require('frame.keys')
local tickets = require('calls.tickets')
local transition = require('frame.transition')
local waiting = require('queue.waiting')
local wire = require('frame.wire')

local TASKS_A_CALL = 100

return transition.by_anyone({ ids = wire.list('string'), marks_seconds = 'number' }, function(tx, request)
  local job, ended, in_flight = jobs.named(tx, ''), {}, {}
  local done = journal.is_full(tx) and 0 or math.min(#request.ids, jobs.group_size(job, TASKS_A_CALL))
  for i = 1, done do
    local id = request.ids[i]
    local lane, task = waiting.withdraw(tx, job, id)
    if lane and tickets.is_kept(job, task) then
      task.is_cancelled, in_flight[#in_flight + 1] = true, id
      waiting.push(tx, lane, task)
    elseif lane then
      ending.finish_waiting(tx, lane, task, ending.CANCELLED)
      ended[#ended + 1] = id
    elseif redis.call('HEXISTS', keys.whereabouts(''), id) == 1 then
      redis.call('SET', keys.cancelled(id), '', 'EX', request.marks_seconds)
      in_flight[#in_flight + 1] = id
    end
  end
  return { ended = ended, in_flight = in_flight, done = done }
end)
