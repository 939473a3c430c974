-- Sets a job aside, with its reservation, or lets it go on.
local jobs = require('queue.jobs')
local lanes = require('queue.lanes')
local reservations = require('money.reservations')
local transition = require('frame.transition')

return transition.by_anyone({ job = 'string', held = 'boolean' }, function(tx, request)
  local job = jobs.named(tx, request.job)
  if job.state == '' or job.held == request.held then return end
  job.held = request.held
  jobs.list_if_bounded(tx, job)
  if jobs.may_send(tx, job) then
    lanes.activate_page(tx, job, '0')
    reservations.mark_short(tx, job)
  end
end)
