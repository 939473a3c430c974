-- Reads the records of jobs and of workers.
local calls = require('calls.calls')
local jobs = require('queue.jobs')
local records = require('frame.records')
local transition = require('frame.transition')
local wire = require('frame.wire')

return transition.reading({ jobs = wire.list('string'), workers = wire.list('string') }, function(tx, request)
  local found = { jobs = {}, workers = {} }
  for i, name in ipairs(request.jobs) do
    found.jobs[i] = records.copy(jobs.named(tx, name), { name = name })
  end
  for i, name in ipairs(request.workers) do
    found.workers[i] = records.copy(calls.worker(tx, name), { name = name })
  end
  return found
end)
