-- Raises the alert about a job that Redis has lost. It stands until a job of that name is sent, or for a day.
local alerts = require('frame.alerts')
local jobs = require('queue.jobs')
local journal = require('frame.journal')
local keys = require('frame.keys')
local transition = require('frame.transition')
local units = require('frame.units')

return transition.by_leader({ job = 'string', text = 'string' }, function(tx, request)
  local job = jobs.named(tx, request.job)
  if job.state ~= '' then return journal.announce(tx, 'alert', job.name, request.text) end
  alerts.raise(tx, 'lost ' .. job.name, job.name, request.text)
  redis.call('ZADD', keys.timers, units.digits(tx.now + units.DAY), job.name)
end)
