-- Spending by day and month. Lua knows no time zones, so the coordinator lists the coming days
-- in `days`, scored by their start. Past the last of them the caps do not refill.
--#include base

local latest_day, latest_start

local function day_of(time)
  if latest_day and time >= latest_start then return latest_day end
  local found = call('ZRANGE', PREFIX .. 'days', digits(time), '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1, 'WITHSCORES')
  if not found[1] then return '1970-01-01' end
  return found[1], tonumber(found[2])
end
latest_day, latest_start = day_of(now)
latest_start = latest_start or 0

local function month_of(day) return day:sub(1, 7) end

local spent_before = memo(function(period) return tonumber(call('HGET', PREFIX .. 'spent', period)) or 0 end)
local spent_here = memo(function() return 0 end)

local function spent(period) return spent_before[period] + spent_here[period] end

local function spend(day, amount)
  local month = month_of(day)
  spent_here[day], spent_here[month] = spent_here[day] + amount, spent_here[month] + amount
end

closing[#closing + 1] = function()
  for period, amount in pairs(spent_here) do
    if amount ~= 0 then call('HINCRBY', PREFIX .. 'spent', period, digits(amount)) end
  end
end
