-- Leaves the trace of a scheduled run that could not be started: a job that has ended without running.
local jobs = require('queue.jobs')
local transition = require('frame.transition')

return transition.by_leader({ job = 'string', series = 'string', text = 'string' }, function(tx, request)
  local job = jobs.named(tx, request.job)
  jobs.open(tx, job, false)
  if not jobs.takes_tasks(job) then return end
  job.series = request.series
  jobs.log(tx, job)
  jobs.refuse(tx, job, 'missed', request.text)
  jobs.stop(tx, job, 'missed')
end)
