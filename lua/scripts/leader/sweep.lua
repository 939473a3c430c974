-- Housekeeping in bounded steps: ends jobs whose time is up, wakes twins that wait for no call, and forgets ids that
-- are a day old. For one job it gives results to the tasks that its ending, its admission or a twin has left without
-- a call, or activates more of its lanes, or voids more of what it was allotted.
local allotments = require('money.allotments')
local ending = require('queue.ending')
local jobs = require('queue.jobs')
local journal = require('frame.journal')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local lots = require('calls.lots')
local reservations = require('money.reservations')
local tickets = require('calls.tickets')
local transition = require('frame.transition')
local twins = require('reuse.twins')
local units = require('frame.units')
local waiting = require('queue.waiting')

local TASKS_A_CALL, LANES_A_CALL, TIMERS_A_CALL, IDS_A_CALL = 200, 32, 16, 2000

local function fire_timers(tx)
  local due = waiting.due_in(tx, keys.timers, TIMERS_A_CALL)
  for _, name in ipairs(due) do
    local job = jobs.named(tx, name)
    redis.call('ZREM', keys.timers, name)
    if job.state == 'finished' or job.state == '' then
      jobs.forget(tx, job)
    elseif job.ending == '' then
      local why = jobs.check_timer(tx, job)
      if why then jobs.stop(tx, job, why) end
    end
  end
  return #due == TIMERS_A_CALL
end

local function wake_twins(tx)
  local due = waiting.due_in(tx, keys.unattended, TIMERS_A_CALL)
  for _, request in ipairs(due) do
    redis.call('ZREM', keys.unattended, request)
    twins.wake_behind(tx, request)
  end
  return #due == TIMERS_A_CALL
end

local function forget_old_ids(tx)
  local old = math.min(IDS_A_CALL, redis.call('ZCOUNT', keys.seen, '-inf', units.digits(tx.now - units.DAY)))
  if old > 0 then redis.call('ZREMRANGEBYRANK', keys.seen, 0, old - 1) end
  return old == IDS_A_CALL
end

-- Each of the next four returns whether it is done with the job.
local function end_unsent(tx, job)
  local verdict, left = ending.WITH_JOB[job.ending], jobs.group_size(job, TASKS_A_CALL)
  job.collects = false
  for _, name in ipairs(redis.call('HRANDFIELD', keys.lanes(job.name), LANES_A_CALL)) do
    local lane = lanes.named(tx, name)
    local count = math.min(left, lanes.length(lane))
    for _, entry in ipairs(count > 0 and lanes.pop(lane, count) or {}) do
      local task = lanes.task_of(entry)
      if tickets.is_kept(job, task) then
        waiting.spare(job, waiting.delay(tx, lane, task, tx.now))
      else
        ending.finish_waiting(tx, lane, task, verdict)
      end
    end
    left = left - count
  end
  for _, member in ipairs(left > 0 and redis.call('ZRANGE', keys.delayed(job.name), 0, left - 1) or {}) do
    if tickets.is_kept(job, waiting.task_of(member)) then
      waiting.spare(job, member)
    else
      local lane, task = waiting.undelay(tx, job, member)
      ending.finish_waiting(tx, lane, task, verdict)
    end
  end
  if redis.call('EXISTS', keys.lanes(job.name), keys.delayed(job.name)) > 0 then return false end
  job.collects = job.state == 'running'
  waiting.restore_spared(tx, job)
  lots.hurry(tx, job)
  return true
end

local function skip_left_out(tx, job)
  local verdict, left = ending.verdict('skipped', 'budget', job.skip_detail), jobs.group_size(job, TASKS_A_CALL)
  local kept = redis.call('HRANDFIELD', keys.keep(job.name), math.min(left, LANES_A_CALL), 'WITHVALUES')
  for i = 1, #kept, 2 do
    local lane, keep = lanes.named(tx, kept[i]), tonumber(kept[i + 1])
    local count = math.min(left, lanes.length(lane) - keep)
    for _, entry in ipairs(count > 0 and lanes.last(lane, count) or {}) do
      lanes.remove(lane, entry)
      ending.finish(tx, ending.origin_of(tx, lane), lanes.task_of(entry), verdict)
      left = left - 1
    end
    if lanes.length(lane) <= keep then
      redis.call('HDEL', keys.keep(job.name), lane.name)
      lanes.activate(tx, lane)
    end
  end
  if redis.call('EXISTS', keys.keep(job.name)) == 1 then return false end
  job.degrading = false
  if job.on_hand ~= reservations.wanted(job) + job.retry_reserve then reservations.mark_short(tx, job) end
  return true
end

local function end_followers(tx, job)
  for _, bereft in ipairs(twins.take_bereft(tx, job, jobs.group_size(job, TASKS_A_CALL / 2))) do
    ending.finish_waiting(tx, bereft.lane, bereft.task, bereft.verdict)
  end
  return redis.call('EXISTS', keys.shared(job.name)) == 0
end

local function sweep_job(tx, job)
  if job.state == 'finished' then return allotments.release_some(tx, job) end
  if job.ending ~= '' then return end_unsent(tx, job) end
  if job.activating ~= '' then
    lanes.activate_page(tx, job, job.activating)
    return false
  end
  if job.degrading then return skip_left_out(tx, job) and redis.call('EXISTS', keys.shared(job.name)) == 0 end
  return end_followers(tx, job)
end

return transition.by_leader({}, function(tx)
  local has_timers, has_twins, has_ids = fire_timers(tx), wake_twins(tx), forget_old_ids(tx)
  local name = not journal.is_full(tx) and redis.call('SRANDMEMBER', keys.sweeping)
  if name and sweep_job(tx, jobs.named(tx, name)) then redis.call('SREM', keys.sweeping, name) end
  return { again = has_timers or has_twins or has_ids or name ~= false }
end)
