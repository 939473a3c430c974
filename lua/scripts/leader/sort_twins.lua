-- Sorts some tasks of a starting job anew, in the order given: those that make their own call, those that share
-- one with their twins, and those that SQL has an answer for. A job needs this if its start entry has another
-- `reuse` than its tasks were taken in under, or if that was a while ago.
local jobs = require('queue.jobs')
local lanes = require('queue.lanes')
local transition = require('frame.transition')
local twins = require('reuse.twins')
local wire = require('frame.wire')

local TASK = {
  lane = 'string',
  entry = 'string',
  request = 'string', -- empty if it allows no reuse
  is_stored = 'boolean',
}

return transition.by_leader({ job = 'string', generation = 'number', tasks = wire.list(TASK) }, function(tx, request)
  local job = jobs.named(tx, request.job)
  if job.state ~= 'starting' then return end
  job.generation = request.generation
  for _, sorted in ipairs(request.tasks) do
    local lane = lanes.named(tx, sorted.lane)
    local entry = lanes.between(lane, sorted.entry, sorted.entry, 1)[1]
    if entry then
      local task = lanes.task_of(entry)
      lanes.remove(lane, entry)
      local may_reuse = task.ticket == ''
      twins.leave(job, task)
      task.request = may_reuse and sorted.request or ''
      twins.enter(tx, lane, task, may_reuse and sorted.is_stored)
    end
  end
end)
