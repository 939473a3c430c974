-- Looks at a page of the jobs that have credits reserved, latest first, for a waiter of `priority` in a budget.
-- Jobs that wait themselves give up what they cannot use, and less urgent flexible work gives up its allotment.
-- Replies with whether that `has_freed` any, with how each of the `holders` stands, and with what is `reserved` in all.
-- The next page begins `before` the place that it gives, which is 0 at the start and at the end.
local allotments = require('money.allotments')
local allowances = require('money.allowances')
local jobs = require('queue.jobs')
local keys = require('frame.keys')
local reservations = require('money.reservations')
local shortage = require('money.shortage')
local transition = require('frame.transition')
local units = require('frame.units')
local waiters = require('money.waiters')

local JOBS_A_CALL = 32

local function in_the_fleet(tx, job, is_waiting)
  reservations.trim(tx, job)
  if is_waiting then reservations.give_back(tx, job, job.on_hand - reservations.needed(job)) end
  local reserved = job.on_hand + job.in_flight
  return reserved, job.bounded and not is_waiting and reserved > 0
end

-- Which of a job's needs are a client's is not known. It keeps enough for all those that are as urgent as the waiter,
-- and its less urgent tasks give up the rest when their turn comes.
local function in_an_allowance(tx, job, is_waiting, client, priority)
  local allotted, urgent = allotments.of(job, client), reservations.needed_down_to(job, priority)
  local yields = reservations.is_flexible(job) and urgent < reservations.needed(job)
  local keeps = is_waiting and 0 or yields and urgent or allotted
  if keeps < allotted then allotted = allotments.allot(tx, job, client, keeps) end
  if job.name == '' then return allotted, job.bounded or yields end
  return allotted, not is_waiting and (job.bounded or yields and allotted > 0)
end

local function holder(tx, job, request)
  local is_fleet, reserved, may_give_back = request.budget == waiters.FLEET, 0, false
  if jobs.may_send(tx, job) then
    local look = is_fleet and in_the_fleet or in_an_allowance
    reserved, may_give_back = look(tx, job, shortage.is_waiting(job), request.budget, request.priority)
  elseif not is_fleet then
    reserved = allotments.of(job, request.budget)
  end
  return { standing = shortage.standing(tx, job), reserved = reserved, may_give_back = may_give_back }
end

return transition.by_leader({ budget = 'string', priority = 'number', before = 'number' }, function(tx, request)
  local budget, holders = request.budget, {}
  local room, from = shortage.room(tx, budget), request.before > 0 and '(' .. units.digits(request.before) or '+inf'
  local page = redis.call('ZRANGE', keys.holders, from, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, JOBS_A_CALL, 'WITHSCORES')
  if request.before == 0 then holders[1] = holder(tx, jobs.named(tx, ''), request) end
  for i = 1, #page, 2 do
    local job = jobs.named(tx, page[i])
    holders[#holders + 1] = holder(tx, job, request)
    if job.on_hand + job.in_flight == 0 and not job.has_allotments then reservations.unlist_holder(job) end
  end
  return {
    holders = holders,
    has_freed = shortage.room(tx, budget) > room,
    reserved = budget == waiters.FLEET and 0 or allowances.reserved(budget),
    before = #page == 2 * JOBS_A_CALL and tonumber(page[#page]) or 0,
  }
end)
