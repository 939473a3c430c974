-- Work that waits for a time: retries in their delay, and lanes parked because their endpoint
-- rests or their batch is still filling.
--#include lanes

local RETRIES_A_CALL, JOBS_A_CALL, LANES_A_CALL = 200, 16, 32

local function park(lane, till)
  local endpoint = lane.class.endpoint_name
  deactivate(lane)
  call('SADD', PREFIX .. 'parked:' .. endpoint, lane.name)
  call('ZADD', PREFIX .. 'wakeups', 'LT', digits(till), endpoint)
end

local function due_in(key, limit) return call('ZRANGE', PREFIX .. key, '-inf', digits(now), 'BYSCORE', 'LIMIT', 0, limit) end

local function earliest(key) return tonumber(call('ZRANGE', PREFIX .. key, 0, 0, 'WITHSCORES')[2]) or math.huge end

local function bring_back_retries()
  local left = RETRIES_A_CALL
  for _, name in ipairs(due_in('due', JOBS_A_CALL)) do
    local job = jobs[name]
    local most = group_size(job, RETRIES_A_CALL)
    for _, member in ipairs(due_in('later:' .. name, min(left, most))) do
      local lane, task, funded = undelay(name, member)
      funded = funded or (job.ending == '' and fund(job, price_of(lane.class)))
      enqueue(sibling(lane, funded and 'r' or 'u'), task)
      left = left - RETRIES_A_CALL / most
    end
    local next_due = earliest('later:' .. name)
    if next_due == math.huge then call('ZREM', PREFIX .. 'due', name) else call('ZADD', PREFIX .. 'due', digits(next_due), name) end
    left = math.floor(left)
    if left < 1 then return end
  end
end

-- Parked lanes pass through `waking`, so that one parked again at once is not woken twice.
local function bring_back_lanes()
  local waking = PREFIX .. 'waking'
  for _, endpoint in ipairs(due_in('wakeups', 1)) do
    call('SUNIONSTORE', waking, waking, PREFIX .. 'parked:' .. endpoint)
    call('UNLINK', PREFIX .. 'parked:' .. endpoint)
    call('ZREM', PREFIX .. 'wakeups', endpoint)
  end
  for _, name in ipairs(call('SPOP', waking, LANES_A_CALL)) do
    if call('EXISTS', lanes[name].key) == 1 then activate(lanes[name]) end
  end
  if call('EXISTS', waking) == 1 then call('ZADD', PREFIX .. 'wakeups', digits(now), '') end
end

local function bring_back_due()
  if earliest('due') <= now then bring_back_retries() end
  if earliest('wakeups') <= now then bring_back_lanes() end
end

local function next_due() return min(earliest('due'), earliest('wakeups')) end
