-- Credits in words, for results' details, events and alerts.
local fleet = require('frame.fleet')
local units = require('frame.units')

local amounts = {}

-- Such as '1 credit', or with the config's `money`, '37 credits (9.25 USD)'. A small amount shows two digits.
function amounts.priced(tx, millionths)
  local text = units.credits(millionths) .. (millionths == units.CREDIT and ' credit' or ' credits')
  local per_credit, currency = fleet.settings(tx).money:match('^(%S+) (.*)$')
  if tonumber(per_credit or 0) == 1 then return units.credits(millionths) .. ' ' .. currency end
  if not per_credit or millionths <= 0 then return text end
  local amount = millionths / units.CREDIT * per_credit
  local decimals = math.max(2, math.min(10, 1 - math.floor(math.log10(amount))))
  return text .. ' (' .. ('%.' .. decimals .. 'f'):format(amount):gsub('(%.%d%d%d-)0+$', '%1') .. ' ' .. currency .. ')'
end

return amounts
