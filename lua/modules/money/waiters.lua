-- The lanes that wait for credits, in one queue for each budget that lacks them: `waiters:BUDGET`.
-- The fleet's own budgets bound every call alike, so they have one queue between them.
--
-- A queue has the lanes of strict jobs first, at ranks up to 0, and then flexible work by urgency. `lacking` lists the
-- budgets that have one. The coordinator looks at those in `stirred`, so a queue that stands still costs nothing.
local keys = require('frame.keys')

local waiters = { FLEET = 'fleet' }

local NEEDS_A_PRIORITY, NEEDS = 2, 8

local function are_any(tx)
  local mine = tx.own[waiters]
  if mine.are_any == nil then mine.are_any = redis.call('EXISTS', keys.lacking) == 1 end
  return mine.are_any
end

-- Something has changed that bears on the budget's waiters.
function waiters.stir(tx, budget)
  if are_any(tx) and redis.call('SISMEMBER', keys.lacking, budget) == 1 then
    redis.call('SADD', keys.stirred, budget)
  end
end

function waiters.stir_all() redis.call('SUNIONSTORE', keys.stirred, keys.lacking) end

-- `rank` is that of the lane's need within its job.
function waiters.join(tx, budget, lane, is_flexible, rank)
  if redis.call('ZADD', keys.waiters(budget), is_flexible and rank or rank - NEEDS, lane.name) == 0 then return end
  redis.call('SADD', keys.lacking, budget)
  redis.call('SADD', keys.stirred, budget)
  tx.own[waiters].are_any = true
end

function waiters.leave(budget, lane)
  if redis.call('ZREM', keys.waiters(budget), lane.name) == 0 then return end
  if redis.call('EXISTS', keys.waiters(budget)) == 1 then return redis.call('SADD', keys.stirred, budget) end
  redis.call('SREM', keys.lacking, budget)
  redis.call('SREM', keys.stirred, budget)
end

-- Whether flexible work that is more urgent than `priority` waits for the budget. No other flexible work may then
-- spend from it.
function waiters.has_more_urgent(tx, budget, priority)
  if priority == 0 or not are_any(tx) then return false end
  return redis.call('ZCOUNT', keys.waiters(budget), 1, NEEDS_A_PRIORITY * priority) > 0
end

function waiters.has_flexible(budget) return redis.call('ZCOUNT', keys.waiters(budget), 1, NEEDS) > 0 end

function waiters.count_strict(budget) return redis.call('ZCOUNT', keys.waiters(budget), '-inf', 0) end

-- The name of the lane that has `ahead` others before it, if there is one.
function waiters.at(budget, ahead) return redis.call('ZRANGE', keys.waiters(budget), ahead, ahead)[1] end

return waiters
