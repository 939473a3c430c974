-- Whatever bounds spending is a budget: the balance, the day, the month, a job's cap. Credits are
-- reserved in a list of budgets, and then either posted or voided in the same list.
local calendar = require('frame.calendar')
local keys = require('frame.keys')
local records = require('frame.records')

local budgets = {}

local BUDGET = {
  limited = false,
  limit = 0,
  spent = 0,
  reserved = 0,
  since = 0, -- the day or month that `spent` is of; 0 in a budget that never refills
}

function budgets.named(tx, name) return records.open(tx, keys.budget(name), BUDGET) end

-- A budget that refills each 'day' or 'month'. A change of time zone that turns the date back refills nothing.
local function refilling(tx, name, period)
  local budget, current = budgets.named(tx, name), calendar.today(tx)[period]
  if current > budget.since then budget.spent = 0 end
  budget.since = current
  return budget
end

-- The budgets that every call falls under: a list, whose members also go by name.
function budgets.of_fleet(tx)
  local mine = tx.own[budgets]
  if not mine.of_fleet then
    local balance, day, month =
      budgets.named(tx, 'balance'), refilling(tx, 'day', 'day'), refilling(tx, 'month', 'month')
    mine.of_fleet = { balance, day, month, balance = balance, day = day, month = month }
  end
  return mine.of_fleet
end

-- `limit` is false for none.
function budgets.set_limit(budget, limit)
  budget.limited, budget.limit = limit ~= false, limit or 0
end

-- What can still be reserved in all of them. It is below zero where one is overdrawn.
function budgets.room(list)
  local least = math.huge
  for i = 1, #list do
    local budget = list[i]
    if budget.limited then least = math.min(least, budget.limit - budget.spent - budget.reserved) end
  end
  return least
end

-- The caller has seen that there is room.
function budgets.reserve(list, amount)
  for i = 1, #list do
    list[i].reserved = list[i].reserved + amount
  end
end

function budgets.void(list, amount) budgets.reserve(list, -amount) end

-- Turns `held` reserved credits into a charge of `cost` on `day`. A negative cost gives credits back.
function budgets.post(list, held, cost, day)
  for i = 1, #list do
    local budget = list[i]
    budget.reserved = budget.reserved - held
    if day.day >= budget.since then budget.spent = budget.spent + cost end
  end
end

return budgets
