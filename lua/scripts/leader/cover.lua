-- Brings a job's reservation into line with what its waiting tasks cost now, as far as there is room.
-- After a change of price it first counts the lanes anew, a page in each call.
-- Replies with the `cursor` of the next call if there is more to do, and else with how the job stands.
local alerts = require('frame.alerts')
local amounts = require('frame.amounts')
local jobs = require('queue.jobs')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local reservations = require('money.reservations')
local transition = require('frame.transition')
local turns = require('queue.turns')

local STALLED_A_CALL = 32
local ADVICE = {
  capped = 'Those that it does not reach are skipped, and a replay runs them.',
  flexible = 'Unless you top up or raise the cap, the least important ones are skipped when their turn comes.',
  strict = 'They wait until you top up or raise the cap.',
}

-- Whether some of its tasks can be sent, though others are stalled: their lane is active, or they rank ahead.
local function can_go_on(tx, job, stalled)
  return turns.has_active(job) or lanes.price(lanes.named(tx, stalled)) <= job.on_hand
end

local function standing(tx, job, cursor)
  local needs, left, stalled = {}, job.on_hand, redis.call('ZRANGE', keys.stalled(job.name), 0, 0)[1]
  local has_needs = jobs.may_send(tx, job) and not job.degrading
  for i, need in ipairs(has_needs and reservations.ranking(job) or {}) do
    local met = math.max(0, math.min(left, job[need]))
    local attempt, priority = need:match('^(%a+)_(%d)$')
    needs[i] = { is_retry = attempt == 'retry', priority = tonumber(priority), met = met, lacking = job[need] - met }
    left = left - met
  end
  return {
    cursor = cursor,
    needs = needs,
    is_capped = reservations.is_at_its_cap(tx, job),
    is_flexible = reservations.is_flexible(job),
    short_for = job.short_since > 0 and tx.now - job.short_since or 0,
    is_stalled = stalled ~= nil,
    can_go_on = not stalled or can_go_on(tx, job, stalled),
    has_open_calls = job.in_flight > 0,
    is_bounded = has_needs and job.bounded,
    has_reserved = job.on_hand + job.in_flight > 0,
  }
end

-- Returns whether all that it looked at go on, so that there may be more.
local function resume_stalled(tx, job)
  local resumed, most = 0, jobs.group_size(job, STALLED_A_CALL)
  for _, name in ipairs(redis.call('ZRANGE', keys.stalled(job.name), 0, most - 1)) do
    local lane = lanes.named(tx, name)
    if lanes.price(lane) <= math.max(0, reservations.left_for(job, lane.need)) then
      turns.unstall(lane)
      lanes.activate(tx, lane)
      resumed = resumed + 1
    end
  end
  return resumed == most
end

local function report(tx, job, lacking)
  if lacking <= 0 then
    job.short_since = 0
    redis.call('SREM', keys.short, job.name)
    return alerts.clear(tx, 'short ' .. job.name)
  end
  reservations.mark_short(tx, job)
  -- What a bounded job lacks is only the worst case, until some task's turn has come.
  if job.bounded and redis.call('EXISTS', keys.stalled(job.name)) == 0 then return end
  local text = '%s %s %s more than %s has left. %s'
  local is_capped = reservations.is_at_its_cap(tx, job)
  text = text:format(
    job.name == '' and 'The waiting tasks with no job' or 'The waiting tasks of job ' .. job.name,
    job.bounded and 'may cost up to' or 'cost',
    amounts.priced(tx, lacking),
    is_capped and 'its max_credits' or 'the budget',
    ADVICE[is_capped and 'capped' or reservations.is_flexible(job) and 'flexible' or 'strict']
  )
  alerts.raise(tx, 'short ' .. job.name, job.name, text)
end

return transition.by_leader({ job = 'string', cursor = 'string', repriced = 'number' }, function(tx, request)
  local job = jobs.named(tx, request.job)
  if not jobs.may_send(tx, job) then
    redis.call('SREM', keys.short, job.name)
    return standing(tx, job, '')
  end
  if job.counted_at < request.repriced then
    local page, cursor = lanes.page(tx, job, request.cursor)
    for _, lane in ipairs(page) do
      lanes.price(lane)
    end
    if cursor ~= '0' then return standing(tx, job, cursor) end
    job.counted_at = request.repriced
  end
  -- Its needs are not known yet. `sweep` marks it as short when they are.
  if job.degrading then return standing(tx, job, '') end

  reservations.top_up(tx, job)
  reservations.trim(tx, job)
  if resume_stalled(tx, job) then return standing(tx, job, '0') end
  report(tx, job, reservations.needed(job) - job.on_hand)
  return standing(tx, job, '')
end)
