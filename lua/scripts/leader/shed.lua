-- Skips tasks whose turn has come while their credits are still missing, from the job's first stalled lane.
local amounts = require('frame.amounts')
local ending = require('queue.ending')
local jobs = require('queue.jobs')
local journal = require('frame.journal')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local reservations = require('money.reservations')
local transition = require('frame.transition')
local turns = require('queue.turns')

local TASKS_A_CALL = 100

return transition.by_leader({ job = 'string' }, function(tx, request)
  local job = jobs.named(tx, request.job)
  local name, is_capped = redis.call('ZRANGE', keys.stalled(job.name), 0, 0)[1], reservations.is_at_its_cap(tx, job)
  local may_skip = (reservations.is_flexible(job) or is_capped) and jobs.may_send(tx, job) and not job.degrading
  if not (name and may_skip) or journal.is_full(tx) then return { again = false } end

  local lane = lanes.named(tx, name)
  local price = lanes.price(lane)
  if reservations.affordable(tx, job, lane.need, price, 1, 0) == 1 then
    turns.unstall(lane)
    lanes.activate(tx, lane)
    return { again = true }
  end
  -- More urgent tasks have its credits, and may leave it enough.
  if job.bounded and price <= job.on_hand and reservations.left_for(job, lane.need) < job.on_hand then
    return { again = false }
  end
  local detail = is_capped
      and "It needs %s, and the job's max_credits had less left. A replay may spend that cap again."
    or 'It needs %s, and the budget had less left. Top up or raise the cap, and then replay the task.'
  detail = detail:format(amounts.priced(tx, price))
  for _, entry in ipairs(lanes.pop(lane, math.min(lanes.length(lane), jobs.group_size(job, TASKS_A_CALL)))) do
    ending.finish_waiting(tx, lane, lanes.task_of(entry), ending.verdict('skipped', 'budget', detail))
  end
  return { again = true }
end)
