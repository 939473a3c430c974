-- Cancels a job. Its open calls finish, and its other tasks end as cancelled.
local jobs = require('queue.jobs')
local transition = require('frame.transition')

return transition.by_anyone({ job = 'string' }, function(tx, request)
  local job = jobs.named(tx, request.job)
  if job.state == '' then return { found = 'unknown' } end
  if job.state == 'finished' then return { found = 'finished' } end
  if job.ending == '' then jobs.stop(tx, job, 'cancelled') end
  return { found = 'open' }
end)
