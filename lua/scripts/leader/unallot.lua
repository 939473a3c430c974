-- Voids some of what has been allotted to a job that is starting, before it is decided on anew or refused.
local allowances = require('money.allowances')
local jobs = require('queue.jobs')
local transition = require('frame.transition')

return transition.by_leader({ job = 'string' }, function(tx, request)
  local job = jobs.named(tx, request.job)
  return { done = job.state ~= 'starting' or allowances.release_some(job) }
end)
