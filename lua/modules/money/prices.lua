-- Prices in force. A task's class is its endpoint, with `@price` added where the price depends on the
-- payload, and then `~usage` where it goes by usage: both are then the most that a call can come to.
-- All tasks of a class cost the same: the catalog's price, or a higher one that has been learned.
local alerts = require('frame.alerts')
local endpoints = require('pace.endpoints')
local keys = require('frame.keys')
local records = require('frame.records')
local units = require('frame.units')

local prices = {}

local CHARGES_REMEMBERED, HIGHER_CHARGES_TO_RISE = 5, 3
local LOWER_CHARGES_TO_LAPSE = 100
local CHARGES_KEPT = 30 * units.DAY

local LEARNING = {
  learned = 0,
  lower = 0, -- charges in a row below the learned price
  recent = '', -- the last charges, while any of them is above the price
}

function prices.class(tx, name)
  local mine = tx.own[prices]
  if not mine[name] then
    local endpoint, price, usage = name:match('^([^@]*)@?(%d*)~?(%d*)$')
    mine[name] = {
      name = name,
      endpoint = endpoints.named(tx, endpoint),
      by_payload = tonumber(price),
      usage = tonumber(usage) or 0,
      learning = records.open(tx, keys.price(name), LEARNING),
    }
  end
  return mine[name]
end

function prices.listed(class) return class.by_payload or class.endpoint.price end

function prices.of(class)
  local listed, learned = class.by_payload or class.endpoint.price, class.learning.learned
  return learned > listed and learned or listed
end

-- The coordinator then brings every reservation up to date, and nothing is admitted until it has.
function prices.note_change(tx) tx.fleet.repriced = tx.fleet.repriced + 1 end

function prices.forget(tx, class)
  if class.learning.learned > 0 then prices.note_change(tx) end
  records.delete(class.learning)
  redis.call('ZREM', keys.learned, class.name)
  alerts.clear(tx, 'price ' .. class.name)
end

function prices.raise(tx, class, price)
  local learning = class.learning
  learning.learned, learning.lower = price, 0
  redis.call('ZADD', keys.learned, 0, class.name)
  records.expire(learning, false)
  prices.note_change(tx)
  local text = '%s was charged %s credits, above its catalog price of %s. The higher price is in force.'
  text = text:format(class.endpoint.name, units.credits(price), units.credits(prices.listed(class)))
  alerts.raise(tx, 'price ' .. class.name, '', text)
end

-- The price rises to what enough of the last charges have reached, so one dear reply moves nothing.
local function remember(tx, class, charge)
  local learning = class.learning
  local recent = learning.recent == '' and {} or cmsgpack.unpack(learning.recent)
  table.insert(recent, 1, charge)
  recent[CHARGES_REMEMBERED + 1] = nil
  local dearest = { unpack(recent) }
  table.sort(dearest, function(a, b) return a > b end)
  local reached = dearest[HIGHER_CHARGES_TO_RISE] or 0
  if reached > prices.of(class) then prices.raise(tx, class, reached) end
  learning.recent = dearest[1] > prices.of(class) and cmsgpack.pack(recent) or ''
  if learning.learned == 0 then records.expire(learning, CHARGES_KEPT) end
end

-- Whether there is nothing to learn from that charge, however often it comes.
function prices.is_steady(class, charge)
  return class.learning.learned == 0 and class.learning.recent == '' and charge <= prices.listed(class)
end

-- Takes in what a task was charged. One task's retries cannot raise a price between them.
function prices.learn(tx, class, task, charge)
  local learning, price = class.learning, prices.of(class)
  if charge > price then
    if task.overcharged then return end
    task.overcharged = true
  end
  if charge > price or learning.recent ~= '' then remember(tx, class, charge) end
  if learning.learned == 0 then return end
  learning.lower = charge < price and learning.lower + 1 or 0
  if learning.lower >= LOWER_CHARGES_TO_LAPSE then prices.forget(tx, class) end
end

return prices
