-- Which lanes may be claimed from, and whose turn it is.
--
-- An active lane is in `heads:TIER JOB`, ranked by its first task. Its job is in `turns:TIER`, and that tier
-- in `tiers`. A lane that is not active is parked (it waits for a time) or stalled (it waits for credits), or
-- its job may not send. It is in its channel all the same, from which batches are filled.
local fleet = require('frame.fleet')
local idle_workers = require('pace.idle_workers')
local keys = require('frame.keys')
local reservations = require('money.reservations')
local units = require('frame.units')

local turns = {}

-- More than any place, so that tasks that go again rank ahead of the backlog.
local AHEAD = 2 ^ 52

function turns.rank(lane, place) return lane.kind == 'new' and place or place - AHEAD end

function turns.heads_key(tier, job) return keys.heads(tier .. ' ' .. job) end

-- The lanes, of any job, whose tasks may share a batch with this one's.
function turns.channel_key(lane)
  return keys.channel((lane.priority == 0 and 'urgent ' or 'plain ') .. lane.kind .. ' ' .. lane.endpoint.name)
end

-- `which` is 'new' or 'tried'.
function turns.parked_key(which, endpoint) return keys.parked(which .. ' ' .. endpoint.name) end

local function parked_with(lane) return turns.parked_key(lane.kind == 'new' and 'new' or 'tried', lane.endpoint) end

function turns.activate(tx, lane, first_place)
  local rank = units.digits(turns.rank(lane, first_place))
  redis.call('ZADD', turns.heads_key(lane.tier, lane.job.name), rank, lane.name)
  if not lane.alone then redis.call('ZADD', turns.channel_key(lane), lane.priority, lane.name) end
  if redis.call('ZADD', keys.turns(lane.tier), 'NX', units.digits(fleet.next_place(tx)), lane.job.name) == 1 then
    redis.call('SADD', keys.tiers, lane.tier)
  end
  idle_workers.wake_by(tx)
end

function turns.rerank(lane, first_place)
  redis.call(
    'ZADD',
    turns.heads_key(lane.tier, lane.job.name),
    'XX',
    units.digits(turns.rank(lane, first_place)),
    lane.name
  )
end

function turns.to_the_back(tx, tier, job)
  redis.call('ZADD', keys.turns(tier), 'XX', units.digits(fleet.next_place(tx)), job)
end

function turns.leave(tier, job)
  redis.call('ZREM', keys.turns(tier), job)
  if redis.call('EXISTS', keys.turns(tier)) == 0 then redis.call('SREM', keys.tiers, tier) end
end

local function deactivate(lane)
  local heads = turns.heads_key(lane.tier, lane.job.name)
  redis.call('ZREM', heads, lane.name)
  if redis.call('EXISTS', heads) == 0 then turns.leave(lane.tier, lane.job.name) end
end

-- The caller sees to it that the endpoint's lanes are woken.
function turns.park(lane)
  deactivate(lane)
  redis.call('SADD', parked_with(lane), lane.name)
end

-- Its turn has come and its credits are missing. Stalled lanes are in the order in which they get credits.
function turns.stall(tx, lane)
  deactivate(lane)
  redis.call('SREM', parked_with(lane), lane.name)
  for rank, need in ipairs(reservations.ranking(lane.job)) do
    if need == lane.need then redis.call('ZADD', keys.stalled(lane.job.name), rank, lane.name) end
  end
  reservations.mark_short(tx, lane.job)
end

function turns.unstall(lane) redis.call('ZREM', keys.stalled(lane.job.name), lane.name) end

-- For a lane that is empty.
function turns.forget(lane)
  deactivate(lane)
  turns.unstall(lane)
  redis.call('ZREM', turns.channel_key(lane), lane.name)
  redis.call('SREM', parked_with(lane), lane.name)
end

function turns.has_active(job)
  for _, tier in ipairs(redis.call('SMEMBERS', keys.tiers)) do
    if redis.call('EXISTS', turns.heads_key(tier, job.name)) == 1 then return true end
  end
  return false
end

-- Whether any lane is active whose tasks have not been refused.
function turns.has_plain()
  for _, name in ipairs(redis.call('SMEMBERS', keys.tiers)) do
    if name:sub(3) == 'plain' then return true end
  end
  return false
end

-- The tiers that have active lanes, in the order of `before`, which compares their priorities and standings.
function turns.tiers(before)
  local tiers = {}
  for i, name in ipairs(redis.call('SMEMBERS', keys.tiers)) do
    tiers[i] = { name = name, priority = tonumber(name:sub(1, 1)), standing = name:sub(3) }
  end
  table.sort(tiers, before)
  return tiers
end

return turns
