-- Times are microseconds and credits are millionths, both well within a double's 2^53. This spells them.

local units = { SECOND = 1000000, MINUTE = 60000000, DAY = 86400000000, CREDIT = 1000000 }

local floor, format = math.floor, string.format

-- One script spells the same few values hundreds of times.
local function remembering(spell)
  local spelt = {}
  return function(value)
    if not spelt[value] then spelt[value] = spell(value) end
    return spelt[value]
  end
end

-- `tostring` keeps only 14 digits.
function units.digits(number) return format(number % 1 == 0 and '%d' or '%.17g', number) end

units.numeral = remembering(units.digits)

-- An amount as users read it: 250000 is '0.25'.
units.credits = remembering(
  function(millionths) return (format('%.6f', millionths / units.CREDIT):gsub('0+$', ''):gsub('%.$', '')) end
)

-- RFC 3339 in UTC. Counts in 400-year eras from 1 March of year 0, so that leap days come last.
units.timestamp = remembering(function(time)
  local days, ms = floor(time / units.DAY) + 719468, floor(time % units.DAY / 1000)
  local of_era = days % 146097
  local year = floor((of_era - floor(of_era / 1460) + floor(of_era / 36524) - floor(of_era / 146096)) / 365)
  local of_year = of_era - (365 * year + floor(year / 4) - floor(year / 100))
  local month = floor((5 * of_year + 2) / 153)
  local day = of_year - floor((153 * month + 2) / 5) + 1
  year = floor(days / 146097) * 400 + year + floor(month / 10)
  local clock = format('%02d:%02d:%02d', floor(ms / 3600000), floor(ms / 60000) % 60, floor(ms / 1000) % 60)
  return format('%04d-%02d-%02dT%s.%03dZ', year, (month + 2) % 12 + 1, day, clock, ms % 1000)
end)

return units
