-- What becomes of work that one of its budgets has no credits for. It holds them in none, and its lane waits in that
-- budget's queue (waiters.lua) until the coordinator finds the credits or skips it.
--
-- All tasks of a job share the fleet's budgets and its cap, so a lane that lacks those is stalled as it is. Their
-- clients differ, so a task that lacks its allowance is moved to a lane of that client's, and the others go on.
local allotments = require('money.allotments')
local allowances = require('money.allowances')
local amounts = require('frame.amounts')
local budgets = require('money.budgets')
local calendar = require('frame.calendar')
local ending = require('queue.ending')
local funds = require('money.funds')
local jobs = require('queue.jobs')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local reservations = require('money.reservations')
local routes = require('calls.routes')
local turns = require('queue.turns')
local twins = require('reuse.twins')
local units = require('frame.units')
local waiters = require('money.waiters')
local waiting = require('queue.waiting')

local shortage = {}

local TASKS_A_CALL = 100
local LOOK_EVERY = units.SECOND
-- Stands for a room that nothing bounds.
local BOUNDLESS = 2 ^ 53

function shortage.room(tx, budget)
  local list = budget == waiters.FLEET and funds.of_fleet(tx) or { funds.named(tx, budget) }
  return math.min(BOUNDLESS, budgets.room(tx, list))
end

-- Whether the coordinator has anything to look at. Flexible work that waits for the fleet's budgets also waits for
-- times to pass, so the first such lane is looked at now and then.
function shortage.has_news(tx)
  if redis.call('EXISTS', keys.short, keys.stirred) > 0 then return true end
  if redis.call('EXISTS', keys.lacking, keys.uncovered) == 0 then return false end
  return tx.fleet.room_seen ~= shortage.room(tx, waiters.FLEET)
    or tx.fleet.day_seen ~= calendar.today(tx).day
    or tx.now >= tx.fleet.looked_at + LOOK_EVERY and waiters.has_flexible(waiters.FLEET)
end

-- A client's budget or a provider's, in words.
function shortage.spelt(client)
  local provider = funds.provider_in(client)
  return provider and 'the funds of ' .. provider or 'the allowance of ' .. client:gsub('=', ' ', 1)
end

-- The verdict on a flexible task that is skipped because its client lacks `price`.
function shortage.over_allowance(tx, client, price)
  local advice = 'Top up one of its accounts or raise their budgets'
  if not funds.provider_in(client) then
    allowances.note_denial(tx, client)
    advice = 'Raise that in budget.by_tag or wait for it to refill'
  end
  local detail = 'It needs %s, and %s had %s left. ' .. advice .. ', and then replay the task.'
  local left = amounts.priced(tx, math.max(0, shortage.room(tx, client)))
  return ending.verdict('skipped', 'budget', detail:format(amounts.priced(tx, price), shortage.spelt(client), left))
end

-- For a task that has left `lane`, and holds nothing in its clients' budgets.
function shortage.set_aside(tx, lane, task, client)
  twins.note_move(tx, lane, task)
  waiting.push(tx, lanes.lacking(tx, lane, client), task)
  reservations.mark_short(tx, lane.job)
end

-- Whether all of the job's tasks wait for credits, or for twins. Such a job gives nothing back by itself.
function shortage.is_waiting(job)
  if job.short_since == 0 or job.in_flight > 0 or job.calls > 0 then return false end
  local stalled = redis.call('ZCARD', keys.stalled(job.name))
  if stalled == 0 and not turns.first_lacking(job) then return false end
  return redis.call('HLEN', keys.lanes(job.name)) <= stalled + redis.call('ZCARD', keys.aside(job.name))
    and redis.call('EXISTS', keys.delayed(job.name)) == 0
end

-- A waiting job keeps only what its stalled lanes are saving up for. Returns whether it has given up all the rest.
function shortage.give_up(tx, job)
  reservations.give_back(tx, job, job.on_hand - reservations.needed(job))
  return allotments.release_some(tx, job)
end

-- Lets a stalled lane go on if its job has the credits on hand. Returns whether it did.
function shortage.resume(tx, lane)
  local job = lane.job
  local is_covered = lanes.price(lane) <= math.max(0, reservations.left_for(job, lane.need))
  if not is_covered or reservations.must_yield(tx, job, lane.need) then
    turns.queue_up(tx, lane)
    return false
  end
  turns.unstall(lane)
  lanes.activate(tx, lane)
  return true
end

-- Whether a task in that lane would wait for the fleet's credits next. One that would not must hold its allowance, or
-- less urgent work would take that up again, and give way to it again, without end.
local function is_to_stall(tx, lane, price)
  local job = lane.job
  if redis.call('EXISTS', keys.stalled(job.name)) == 0 then return false end
  return price > reservations.left_for(job, lane.need) + math.max(0, reservations.room(tx, job, lane.need))
end

-- Takes back some tasks of a lane that lacked an allowance, as far as that has room. Returns whether it took any.
function shortage.take_back(tx, lane)
  local job, price = lane.job, lanes.price(lane)
  local most = math.min(lanes.length(lane), jobs.group_size(job, TASKS_A_CALL))
  local count = price > 0 and math.min(most, math.floor(shortage.room(tx, lane.lacks) / price)) or most
  -- At their turn they go on along their route.
  local may_move = count <= 0 and funds.provider_in(lane.lacks) and routes.has_another_leg(tx, lane)
  if may_move then count = most end
  if count <= 0 then return false end
  for _, entry in ipairs(lanes.pop(lane, count)) do
    local task = lanes.task_of(entry)
    local again = lanes.for_again(tx, lane, task)
    local other = not (may_move or is_to_stall(tx, again, price)) and allotments.hold(tx, lane, task, price)
    waiting.push(tx, other and lanes.lacking(tx, lane, other) or again, task)
  end
  reservations.top_up(tx, job)
  reservations.mark_short(tx, job)
  return true
end

-- What the coordinator needs to know of a lane that it may have to skip.
function shortage.waiter(tx, lane)
  local job = lane.job
  return {
    lane = lane.name,
    job = job.name,
    priority = lane.priority,
    short_for = job.short_since > 0 and tx.now - job.short_since or 0,
    has_open_calls = job.in_flight > 0,
    is_bounded = job.bounded,
  }
end

-- How the job's credits on hand stand against its needs.
function shortage.standing(tx, job)
  local needs, left = {}, job.on_hand
  for _, need in ipairs(jobs.may_send(tx, job) and not job.degrading and reservations.ranking(job) or {}) do
    local met = math.max(0, math.min(left, job[need]))
    if job[need] > 0 then
      needs[#needs + 1] = { priority = reservations.priority_of(need), met = met, lacking = job[need] - met }
    end
    left = left - met
  end
  return {
    job = job.name,
    needs = needs,
    is_capped = reservations.is_at_its_cap(tx, job),
    is_flexible = reservations.is_flexible(job),
  }
end

return shortage
