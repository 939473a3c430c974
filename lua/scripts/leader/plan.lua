-- Notes how many tasks some of a starting job's lanes keep if it is degraded. `admit` carries that out.
local jobs = require('queue.jobs')
local keys = require('frame.keys')
local transition = require('frame.transition')
local units = require('frame.units')
local wire = require('frame.wire')

local REQUEST = {
  job = 'string',
  is_first = 'boolean', -- an earlier plan is dropped
  lanes = wire.list({ name = 'string', keep = 'number' }),
}

return transition.by_leader(REQUEST, function(tx, request)
  if jobs.named(tx, request.job).state ~= 'starting' then return end
  if request.is_first then redis.call('UNLINK', keys.keep(request.job)) end
  for _, lane in ipairs(request.lanes) do
    redis.call('HSET', keys.keep(request.job), lane.name, units.digits(lane.keep))
  end
end)
