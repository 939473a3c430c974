-- Voids some of what has been allotted to a job that is starting, before it is decided on anew or refused.
local allotments = require('money.allotments')
local jobs = require('queue.jobs')
local transition = require('frame.transition')

return transition.by_leader({ job = 'string' }, function(tx, request)
  local job = jobs.named(tx, request.job)
  return { done = job.state ~= 'starting' or allotments.release_some(tx, job) }
end)
