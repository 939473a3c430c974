-- Ends a job because a later run takes its place. A schedule does so only to one that has not been admitted.
local jobs = require('queue.jobs')
local transition = require('frame.transition')

return transition.by_anyone({ job = 'string', even_if_admitted = 'boolean' }, function(tx, request)
  local job = jobs.named(tx, request.job)
  local is_under_way = job.ending == '' and (job.state == 'starting' or job.state == 'running')
  if jobs.takes_tasks(job) or request.even_if_admitted and is_under_way then jobs.stop(tx, job, 'superseded') end
end)
