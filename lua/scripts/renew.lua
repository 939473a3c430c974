-- Renews a worker's lease on its calls, and takes a roll call of them.
-- Takes: worker, host, what troubles it, whether it can take calls, whether it is leaving for
-- good, the number that its next call will have, then that of each call it has open or in hand.
-- Replies: the lease, which is 0 until a coordinator has set the fleet up, and when to renew it, in microseconds.
-- A call that Redis holds and the worker does not is given up: a failover lost its settlement.
--#include liveness
--#include outcomes

local TASKS_A_CALL = 128
-- The more workers there are, the less often each renews, down to what the lease needs.
local RENEWALS_A_LEASE, FLEET_RENEWALS_A_SECOND = 4, 4
-- A worker that misses this many has no share of the slots kept for it.
local MISSED_RENEWALS = 3

local worker, host, problem, taking, leaving, next_call = text(), text(), text(), flag(), flag(), number()
if S.restored == 0 then return { 0, 0 } end
note_alive()
local key, takers = PREFIX .. 'worker:' .. worker, PREFIX .. 'takers'
local W = record(key)

if W.calls > 0 then
  local open, left = {}, TASKS_A_CALL
  while more_arguments() do open[text()] = true end
  for _, call_number in ipairs(call('HKEYS', PREFIX .. 'held:' .. worker)) do
    local missing = not open[call_number] and tonumber(call_number) < next_call
    if left > 0 and missing then left = left - give_up(worker, W, call_number) end
  end
end

local period = math.floor(min(S.lease / RENEWALS_A_LEASE, SECOND * max(1, S.takers / FLEET_RENEWALS_A_SECOND)))
if taking then call('ZADD', takers, digits(now + MISSED_RENEWALS * period), worker) else call('ZREM', takers, worker) end
call('ZREMRANGEBYSCORE', takers, '-inf', digits(now))
local before = S.takers
S.takers = call('ZCARD', takers)
if not taking and S.next_claim > 0 and (S.pacer == worker or S.pacer == '') or S.takers < before then ring_bell() end
ring_if_overdue()

W.host, W.problem = host, problem
call('ZADD', PREFIX .. 'workers', digits(now), worker)
call('PERSIST', key)
commit()
if leaving and W.calls == 0 then
  call('ZREM', PREFIX .. 'workers', worker)
  call('DEL', key, PREFIX .. 'lost:' .. worker)
end
return { S.lease, period }
