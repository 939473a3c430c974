-- Gives up the calls of a worker that has been silent for a lease, or of any if `all_dead`, and drops it
-- from the list.
local calls = require('calls.calls')
local fleet = require('frame.fleet')
local idle_workers = require('pace.idle_workers')
local keys = require('frame.keys')
local records = require('frame.records')
local transition = require('frame.transition')
local units = require('frame.units')

local TASKS_A_CALL = 100

return transition.by_leader({ all_dead = 'boolean' }, function(tx, request)
  fleet.note_alive(tx)
  local silent_since = request.all_dead and '+inf' or units.digits(tx.now - tx.fleet.lease)
  local name = redis.call('ZRANGE', keys.workers, '-inf', silent_since, 'BYSCORE', 'LIMIT', 0, 1)[1]
  if not name or tx.now < tx.fleet.grace_until and not request.all_dead then return { again = false } end

  local worker, left = calls.worker(tx, name), TASKS_A_CALL
  for _, number in ipairs(redis.call('HRANDFIELD', keys.calls(name), TASKS_A_CALL)) do
    if left > 0 then left = left - calls.give_up(tx, worker, number) end
  end
  if redis.call('EXISTS', keys.calls(name)) == 0 then
    redis.call('ZREM', keys.workers, name)
    redis.call('ZREM', keys.takers, name)
    idle_workers.dispatch(tx).takers = redis.call('ZCARD', keys.takers)
    -- Its serial numbers stay for a day, in case it was only cut off.
    records.expire(worker, units.DAY)
  end
  return { again = true }
end)
