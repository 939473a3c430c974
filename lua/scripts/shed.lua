-- Skips admitted tasks that the budget no longer covers: of one job and priority, unfunded
-- retries first and then the latest. `cover` passes on the credits that this frees.
-- Takes: job, priority, the credits to save, whether to skip unfunded retries alone.
-- Replies: the credits saved, which is less where the tasks or the script's bound ran out.
--#include fence
--#include results

local TASKS_A_CALL = 100

local name, priority, wanted, retries_only = text(), text(), number(), flag()
if not may_send(name) or results_full() then return 0 end

local tails = {}
local function read_tail(lane)
  local entry = call('XREVRANGE', lane.key, '+', '-', 'COUNT', 1)[1]
  tails[lane] = entry and { entry = entry[1], task = unpack_task(entry[2][2]) }
  if not entry then remove_lane(lane) end
end
each_lane(name, function(lane, skips)
  local eligible = lane.priority == priority and skips == 0 and (lane.kind == 'u' or not retries_only)
  if eligible and price_of(lane.class) > 0 then read_tail(lane) end
end)

local function goes_before(a, b)
  if (a.kind == 'u') ~= (b.kind == 'u') then return a.kind == 'u' end
  return tails[a].task.place > tails[b].task.place
end

local saved = 0
for _ = 1, group_size(jobs[name], TASKS_A_CALL) do
  local lane
  for other in pairs(tails) do
    if not lane or goes_before(other, lane) then lane = other end
  end
  if not lane or saved >= wanted then break end
  local price = price_of(lane.class)
  call('XDEL', lane.key, tails[lane].entry)
  finish_task(lane, tails[lane].task, 'skipped', 'budget', 'It costs ' .. credits[price] .. ' credits. After retries or a price rise, ' ..
    'admitted work lacked ' .. credits[wanted - saved] .. ' that could not be reserved.')
  saved = saved + price
  read_tail(lane)
end
return commit(saved)
