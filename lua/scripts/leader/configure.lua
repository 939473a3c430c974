-- Publishes the config's limits to the workers. The settings are those of the record in modules/frame/fleet.lua.
local balance = require('money.balance')
local budgets = require('money.budgets')
local fleet = require('frame.fleet')
local idle_workers = require('pace.idle_workers')
local limiters = require('pace.limiters')
local transition = require('frame.transition')
local waiters = require('money.waiters')
local wire = require('frame.wire')

local REQUEST = {
  settings = {
    ceiling = 'number',
    burst = 'number',
    burst_floor = 'number',
    request_rate = 'number',
    concurrency = 'number',
    keep_bytes = 'number',
    max_attempts = 'number',
    base_delay = 'number',
    patience = 'number',
    settle_after = 'number',
    low_water = 'number',
    money = 'string',
  },
  windows = wire.list({ name = 'string', counts = 'string', size = 'number', per = 'number' }),
  lease = 'number',
  daily = wire.optional('number'),
  monthly = wire.optional('number'),
  metered = 'boolean',
}

return transition.by_leader(REQUEST, function(tx, request)
  local rate, ceiling, settings = limiters.rate(), request.settings.ceiling, fleet.settings(tx)
  -- What has flowed in so far did so under the old limits.
  if rate > 0 then limiters.all(tx) end
  if rate == 0 or rate > ceiling then limiters.set_rate(ceiling) end
  for field, value in next, request.settings do
    settings[field] = value
  end
  settings.spans = #request.windows > 0 and cmsgpack.pack(request.windows) or ''
  fleet.set_lease(tx, request.lease)
  budgets.set_limit(budgets.of_fleet(tx).day, request.daily)
  budgets.set_limit(budgets.of_fleet(tx).month, request.monthly)
  balance.reading(tx).metered = request.metered
  balance.update_budget(tx)
  waiters.stir_all()
  idle_workers.wake_by(tx)
end)
