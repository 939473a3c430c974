-- Prices in force. A task's class is its endpoint, with `@price` added where the price depends
-- on the payload. All tasks of a class cost the same: the catalog's price or a learned one.
--#include journal

local LOWER_CHARGES_TO_LAPSE = 100

local endpoints = memo(function(name) return record(PREFIX .. 'endpoint:' .. name) end)

local classes = memo(function(class)
  local name, variant = class:match('^([^@]*)(.*)$')
  local endpoint = endpoints[name]
  return {
    endpoint_name = name,
    endpoint = endpoint,
    alert = 'price ' .. class,
    listed = tonumber(variant:sub(2)) or endpoint.price,
    learned_field = 'learned' .. variant,
    lower_field = 'lower' .. variant,
  }
end)

local function price_of(class) return max(class.listed, class.endpoint[class.learned_field]) end

-- A rise in S.repriced has the coordinator bring every job's reservation up to date, and
-- nothing is admitted until S.covered has caught up with it.
local function learn_price(class, charge)
  local endpoint, price = class.endpoint, price_of(class)
  if charge > price then
    endpoint[class.learned_field], endpoint[class.lower_field] = charge, 0
    S.repriced = S.repriced + 1
    raise_alert(class.alert, '', class.endpoint_name .. ' was charged ' .. credits[charge] ..
      ' credits, above its catalog price of ' .. credits[class.listed] .. '. The higher price is in force.')
  elseif endpoint[class.learned_field] > 0 then
    endpoint[class.lower_field] = charge < price and endpoint[class.lower_field] + 1 or 0
    if endpoint[class.lower_field] >= LOWER_CHARGES_TO_LAPSE or price == class.listed then
      endpoint[class.learned_field], endpoint[class.lower_field] = 0, 0
      S.repriced = S.repriced + 1
      clear_alert(class.alert, '')
    end
  end
end
