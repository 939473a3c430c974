-- Reads the learned prices of the next classes after the name `after`. With `forget`, it drops those of
-- `endpoint`, or of all, and replies with them alone. `last` is the next call's `after`, or empty at the end.
local keys = require('frame.keys')
local prices = require('money.prices')
local transition = require('frame.transition')
local wire = require('frame.wire')

local CLASSES_A_CALL = 64

local REQUEST = { after = 'string', endpoint = wire.optional('string'), forget = 'boolean' }

return transition.by_anyone(REQUEST, function(tx, request)
  local names = redis.call('ZRANGE', keys.learned, '(' .. request.after, '+', 'BYLEX', 'LIMIT', 0, CLASSES_A_CALL)
  local found = {}
  for _, name in ipairs(names) do
    local class = prices.class(tx, name)
    local endpoint = class.endpoint.name
    if not request.endpoint or request.endpoint == endpoint then
      found[#found + 1] =
        { class = name, endpoint = endpoint, listed = prices.listed(class), learned = prices.of(class) }
      if request.forget then prices.forget(tx, class) end
    end
  end
  return { prices = found, last = names[CLASSES_A_CALL] or '' }
end)
