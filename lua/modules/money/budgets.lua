-- Whatever bounds spending is a budget: the balance, the day, the month, a job's cap, a client's allowance. Credits are
-- reserved in a list of budgets, and then either posted or voided in the same list.
--
-- A budget is a record, except that allowances.lua keeps the figures of clients. Those have no `key`.
local allowances = require('money.allowances')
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

local function room_in(budget)
  if not budget.key then return allowances.room(budget) end
  return budget.limited and budget.limit - budget.spent - budget.reserved or math.huge
end

-- What can still be reserved in all of them. It is below zero where one is overdrawn.
function budgets.room(list)
  local least = math.huge
  for i = 1, #list do
    least = math.min(least, room_in(list[i]))
  end
  return least
end

-- The first of them that has no room for `amount`, if there is one.
function budgets.lacking(list, amount)
  for i = 1, #list do
    if room_in(list[i]) < amount then return list[i] end
  end
end

-- The caller has seen that there is room.
function budgets.reserve(list, amount)
  for i = 1, #list do
    local budget = list[i]
    if budget.key then
      budget.reserved = budget.reserved + amount
    else
      allowances.reserve(budget, amount)
    end
  end
end

function budgets.void(list, amount) budgets.reserve(list, -amount) end

-- Turns `held` reserved credits into a charge of `cost` on `day`. A negative cost gives credits back.
function budgets.post(list, held, cost, day)
  budgets.reserve(list, -held)
  for i = 1, #list do
    local budget = list[i]
    if not budget.key then
      allowances.charge(budget, cost, day)
    elseif day.day >= budget.since then
      budget.spent = budget.spent + cost
    end
  end
end

return budgets
