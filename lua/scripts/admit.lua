-- Carries out the coordinator's decision on a job that is starting.
-- Takes: job, the verdict (admitted | degraded | budget), its text, the S.repriced it was planned
-- at, whether expiring credits count, the spare to reserve, the series' new count of runs under
-- low water (-1: unchanged), why tasks are skipped, then each lane with the number to skip.
-- Replies: ok | replan (the figures have moved since).
--#include fence
--#include results

local SERIES_KEPT_SECONDS = 400 * 86400

local name, verdict, words, repriced, with_expiring = text(), text(), text(), number(), flag()
local spare, low_runs, skip_detail = number(), number(), text()
local job = jobs[name]
if job.state ~= 'starting' then
  call('ZREM', PREFIX .. 'starting', name)
  return { 'ok' }
end
if repriced ~= S.repriced or S.covered ~= S.repriced then return { 'replan' } end

local skips, cost = {}, 0
while more_arguments() do
  local lane = text()
  skips[lane] = number()
end
each_lane(name, function(lane)
  cost = cost + (call('XLEN', lane.key) - (skips[lane.name] or 0)) * price_of(lane.class)
end)
if verdict ~= 'budget' and cost + spare > max(0, available(with_expiring)) then return { 'replan' } end

call('ZREM', PREFIX .. 'starting', name)
if verdict == 'budget' then
  refuse(name, verdict, words)
  return commit()
end

job.state, job.admitted_at, job.cost, job.pot, job.spare = 'running', now, cost, cost, spare
S.reserved, S.open, S.unadmitted = S.reserved + cost + spare, S.open + job.open, S.unadmitted - job.open
winding_up[name] = true
decide(job, verdict, words)
if job.deadline > 0 then call('ZADD', PREFIX .. 'timers', digits(job.deadline), name) else call('ZREM', PREFIX .. 'timers', name) end
if low_runs >= 0 then call('SET', PREFIX .. 'series:' .. job.series, low_runs, 'EX', SERIES_KEPT_SECONDS) end
each_lane(name, function(lane)
  if (skips[lane.name] or 0) == 0 then return activate(lane) end
  call('HSET', PREFIX .. 'lanes:' .. name, lane.name, digits(skips[lane.name]))
  call('SADD', PREFIX .. 'sweeping', name)
end)
announce('job_admitted', name, words)
clear_alert('job ' .. name, name)
if verdict == 'degraded' then
  job.skip_detail = skip_detail
  raise_alert('job ' .. name, name, words)
end
return commit()
