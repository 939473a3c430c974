-- Booking what an attempt cost, and its row for `request_log`. A charge of -1 is unknown.
--#include lanes

local ATTEMPT = '>ddddHHBssssssss'

local function log_attempt(sent, item, answer, late)
  local lane, task = item.lane, item.task
  attempts[#attempts + 1] = struct.pack(ATTEMPT, sent.at, sent.latency, answer.charge, item.price,
    task.attempts + 1, answer.http, late and 1 or 0, item.name, task.id, labels[lane.job].job,
    lane.class.endpoint_name, answer.outcome, answer.request_id, task.tags, (day_of(sent.at)))
end

-- Books `count` like charges for the fleet. Returns the figure they went to and the amount of each.
local function add_charges(sent, item, answer, count)
  local figure, amount = 'confirmed', answer.charge
  if amount < 0 then
    figure, amount = 'unknown', item.price
    S.exposure = S.exposure + amount * count
  end
  S[figure], S.booked, S.booked_at = S[figure] + amount * count, S.booked + amount * count, now
  spend(day_of(sent.at), amount * count)
  return figure, amount
end

local function book(sent, item, answer)
  log_attempt(sent, item, answer)
  return add_charges(sent, item, answer, 1)
end

-- Puts a late reply's charge in place of the unknown one booked at `lost_at`, wherever
-- reconciliation has moved that since.
local function rebook(sent, item, answer, lost_at)
  log_attempt(sent, item, answer, true)
  local charge, price = answer.charge, item.price
  if charge < 0 then return end
  local difference = charge - price
  if lost_at > S.closed_at then
    S.unknown = max(0, S.unknown - price)
  elseif lost_at > S.assumed_from and lost_at <= S.assumed_to then
    S.assumed = max(0, S.assumed - price)
  else
    local moved = min(S.reconciled, charge)
    S.reconciled, S.reconciled_floor = S.reconciled - moved, max(0, S.reconciled_floor - moved)
    if lost_at <= S.base_at then S.base_reconciled = S.base_reconciled - moved end
    difference = max(0, difference) -- the caps have had back what it did not cost
  end
  if lost_at <= S.base_at then S.base_confirmed = S.base_confirmed + charge end
  S.confirmed, S.booked, S.late = S.confirmed + charge, S.booked + max(0, difference), S.late + 1
  S.booked_at = now
  spend(day_of(sent.at), difference)

  local job = jobs[item.lane.job]
  if job.unknown >= price then job.unknown, job.confirmed = job.unknown - price, job.confirmed + charge end
end
