-- Gives up the calls of a worker that has been silent for a lease, and drops it from the list.
-- Takes: whether every listed worker is known to be dead.
-- Replies: whether to call again.
--#include fence
--#include liveness
--#include outcomes

local TASKS_A_CALL = 128

local all_dead = flag()
note_alive()
local silent = call('ZRANGE', PREFIX .. 'workers', '-inf', all_dead and '+inf' or digits(now - S.lease), 'BYSCORE', 'LIMIT', 0, 1)
local worker = silent[1]
if not worker or (now < S.grace_until and not all_dead) then return commit(0) end

local key, left = PREFIX .. 'worker:' .. worker, TASKS_A_CALL
local W = record(key)
for _, call_number in ipairs(call('HRANDFIELD', PREFIX .. 'held:' .. worker, TASKS_A_CALL)) do
  if left > 0 then left = left - give_up(worker, W, call_number) end
end
if call('EXISTS', PREFIX .. 'held:' .. worker) == 0 then
  call('ZREM', PREFIX .. 'workers', worker)
  call('ZREM', PREFIX .. 'takers', worker)
  -- Its serial numbers stay for a day, in case it was only cut off.
  call('PEXPIRE', key, DAY / 1000)
  S.takers = call('ZCARD', PREFIX .. 'takers')
end
return commit(1)
