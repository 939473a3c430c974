-- Brings a job's reservation into line with what its waiting tasks cost now. A surplus goes to
-- S.pool, from which jobs that may be degraded draw before they ask the budget.
-- Takes: job.
-- Replies: whether it moved retries and should be called again, what its first attempts lack,
-- what its unfunded retries would cost, whether its own max_credits is what binds, whether it may
-- be degraded, how long it has been short, and for each priority the latest place waiting (0: none).
--#include fence
--#include heads

local RETRIES_A_CALL = 128

local name = text()
local job = jobs[name]
if not may_send(name) then
  call('SREM', PREFIX .. 'short', name)
  return { 0, 0, 0, 0, 0, 0, { 0, 0, 0, 0 } }
end
local flexible = job.policy ~= 'strict'

local function top_up(amount)
  local drawn = flexible and max(0, min(S.pool, amount, headroom(job))) or 0
  S.pool, job.pot = S.pool - drawn, job.pot + drawn
  return drawn == amount or fund(job, min(amount - drawn, fundable(job)))
end

local need, unfunded, ready, latest = job.later_held, {}, {}, { 0, 0, 0, 0 }
each_lane(name, function(lane, skips)
  lane.count = call('XLEN', lane.key) - skips
  if lane.kind == 'u' then unfunded[#unfunded + 1] = lane else need = need + lane.count * price_of(lane.class) end
  local tail = skips == 0 and call('XREVRANGE', lane.key, '+', '-', 'COUNT', 1)[1]
  if tail then
    ready[#ready + 1] = lane
    latest[lane.priority + 1] = max(latest[lane.priority + 1], place_of(tail[2][2]))
  end
end)
if job.pot < need then top_up(need - job.pot) end
local lacking = max(0, need - job.pot)

table.sort(unfunded, function(a, b) return a.priority < b.priority end)
local left, retries_lack = group_size(job, RETRIES_A_CALL), 0
for _, lane in ipairs(unfunded) do
  local price = price_of(lane.class)
  while lacking == 0 and left > 0 and lane.count > 0 do
    if job.pot < need + price then top_up(need + price - job.pot) end
    if job.pot < need + price then break end
    enqueue(sibling(lane, 'r'), (unpack_task(peek(lane, 1, left))))
    lane.taken, lane.count, left, need = lane.taken + 1, lane.count - 1, left - 1, need + price
  end
  retries_lack = retries_lack + lane.count * price
end
if job.pot > need then S.pool, job.pot = S.pool + job.pot - need, need end

for _, lane in ipairs(ready) do
  if job.pot >= price_of(lane.class) then activate(lane) end
end
if lacking + retries_lack == 0 then
  job.short_since = 0
  call('SREM', PREFIX .. 'short', name)
  clear_alert('short ' .. name, name)
else
  mark_short(name, job)
  if left > 0 then
    raise_alert('short ' .. name, name, (name == '' and 'Tasks with no job need ' or 'Job ' .. name .. ' needs ') ..
      credits[lacking + retries_lack] .. ' more credits than can be reserved, after retries or a price rise. ' ..
      (flexible and 'The least important tasks are skipped.' or 'It waits for credits.'))
  end
end
local capped = headroom(job) < lacking + retries_lack and headroom(job) <= max(0, available()) + S.pool
return commit({
  left == 0 and 1 or 0, lacking, retries_lack, capped and 1 or 0, flexible and 1 or 0,
  job.short_since > 0 and now - job.short_since or 0, latest,
})
