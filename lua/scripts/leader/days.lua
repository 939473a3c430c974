-- Replaces the calendar.
local keys = require('frame.keys')
local transition = require('frame.transition')
local units = require('frame.units')
local wire = require('frame.wire')

return transition.by_leader({ days = wire.list({ day = 'string', start = 'number' }) }, function(_, request)
  redis.call('DEL', keys.days)
  for _, listed in ipairs(request.days) do
    redis.call('ZADD', keys.days, units.digits(listed.start), listed.day)
  end
end)
