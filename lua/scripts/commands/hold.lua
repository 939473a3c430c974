-- Sets a job aside, with its reservation, or lets it go on. It is called again until it replies with the `cursor` '0'.
local jobs = require('queue.jobs')
local lanes = require('queue.lanes')
local reservations = require('money.reservations')
local transition = require('frame.transition')
local twins = require('reuse.twins')
local waiters = require('money.waiters')

return transition.by_anyone({ job = 'string', held = 'boolean', cursor = 'string' }, function(tx, request)
  local job = jobs.named(tx, request.job)
  if job.state ~= '' and job.held ~= request.held then
    job.held = request.held
    jobs.list_if_bounded(tx, job)
    waiters.stir_all()
    if jobs.may_send(tx, job) then
      lanes.activate_page(tx, job, '0')
      reservations.mark_short(tx, job)
    end
  end
  return { cursor = job.held and job.has_askers and twins.stop_waiting_for(tx, job, request.cursor) or '0' }
end)
