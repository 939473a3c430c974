-- Housekeeping in bounded steps: ends jobs whose time is up, gives results to the tasks that a
-- plan or an ending has dropped, and forgets ids that are a day old.
-- Replies: whether to call again.
--#include fence
--#include results

local TASKS_A_CALL, TIMERS_A_CALL, IDS_A_CALL = 200, 16, 2000

local timers = call('ZRANGE', PREFIX .. 'timers', '-inf', digits(now), 'BYSCORE', 'LIMIT', 0, TIMERS_A_CALL)
for _, name in ipairs(timers) do
  local job = jobs[name]
  call('ZREM', PREFIX .. 'timers', name)
  if job.state == 'finished' or job.state == '' then
    call('UNLINK', PREFIX .. 'ids:' .. name)
  elseif job.ending == '' then
    end_job(name, job.deadline > 0 and now >= job.deadline and 'deadline' or 'expired')
  end
end

local old_ids = min(IDS_A_CALL, call('ZCOUNT', PREFIX .. 'seen', '-inf', digits(now - DAY)))
if old_ids > 0 then call('ZREMRANGEBYRANK', PREFIX .. 'seen', 0, old_ids - 1) end
local again = #timers == TIMERS_A_CALL or old_ids == IDS_A_CALL

local name = not results_full() and call('SRANDMEMBER', PREFIX .. 'sweeping')
if not name then return commit(again and 1 or 0) end

local job = jobs[name]
local ending, left = job.ending ~= '', group_size(job, TASKS_A_CALL)
each_lane(name, function(lane, skips)
  local count = ending and left or min(left, skips)
  if count == 0 then return end
  local ids = {}
  for i, entry in ipairs(call('XREVRANGE', lane.key, '+', '-', 'COUNT', count)) do
    local task = unpack_task(entry[2][2])
    if ending then finish_with_job(lane, task) else finish_task(lane, task, 'skipped', 'budget', job.skip_detail) end
    ids[i] = entry[1]
  end
  left, skips = left - #ids, max(0, skips - #ids)
  if #ids > 0 then call('XDEL', lane.key, unpack(ids)) end
  if call('XLEN', lane.key) == 0 then return remove_lane(lane) end
  call('HSET', PREFIX .. 'lanes:' .. name, lane.name, digits(skips))
  if skips == 0 then activate(lane) end
end)
if ending and left > 0 then
  for _, member in ipairs(call('ZRANGE', PREFIX .. 'later:' .. name, 0, left - 1)) do
    local lane, task = undelay(name, member)
    finish_with_job(lane, task)
    left = left - 1
  end
end
if left > 0 then call('SREM', PREFIX .. 'sweeping', name) end
return commit(1)
