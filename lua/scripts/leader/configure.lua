-- Publishes the config to the workers. The names are those of the records in modules/frame/fleet.lua and accounts.lua.
local accounts = require('frame.accounts')
local balance = require('money.balance')
local budgets = require('money.budgets')
local fleet = require('frame.fleet')
local funds = require('money.funds')
local idle_workers = require('pace.idle_workers')
local jobs = require('queue.jobs')
local limiters = require('pace.limiters')
local pauses = require('pace.pauses')
local prices = require('money.prices')
local reconciliation = require('money.reconciliation')
local transition = require('frame.transition')
local waiters = require('money.waiters')
local wire = require('frame.wire')

-- stylua: ignore
local ACCOUNT = {
  terms = {
    title = 'string', is_implied = 'boolean', priced = 'boolean', rate = 'number',
    ceiling = 'number', burst = 'number', burst_floor = 'number', request_rate = 'number', concurrency = 'number',
  },
  key_mark = 'string', -- empty if the coordinator does not have the key
  windows = wire.list({ name = 'string', counts = 'string', size = 'number', per = 'number' }),
  daily = wire.optional('number'), monthly = wire.optional('number'),
}

-- stylua: ignore
local REQUEST = {
  settings = {
    concurrency = 'number', keep_bytes = 'number', max_attempts = 'number', base_delay = 'number', patience = 'number',
    settle_after = 'number', low_water = 'number', measure = 'string', currency = 'string', money_a_worth = 'number',
  },
  providers = wire.list({
    name = 'string', metered = 'boolean',
    terms = {
      upstream = 'string', weight = 'number', is_routed = 'boolean', most_credits = 'number', most_usage = 'number',
    },
    accounts = wire.list(ACCOUNT), -- the cheapest first
  }),
  lease = 'number', daily = jobs.CAP, monthly = jobs.CAP,
}

-- The first account lives on under another name where a config is rewritten with `providers`, or has the same key.
local function find_heir(tx, request)
  local first, heir = accounts.named(tx, accounts.FIRST), nil
  local was = accounts.provider_of(tx, first).upstream
  for _, provider in ipairs(request.providers) do
    for _, account in ipairs(provider.accounts) do
      local title, has_its_key = account.terms.title, account.key_mark ~= '' and account.key_mark == first.key_mark
      if title == tx.fleet.first_account then return nil end
      local is_kin = first.title == ''
        or first.is_implied and (account.terms.is_implied or provider.terms.upstream == was)
      local is_new = accounts.named(tx, title).title == ''
      if is_new and (has_its_key or is_kin and not heir) then heir = { title = title, provider = provider.name } end
    end
  end
  return heir
end

-- Another key's balance says nothing of what was spent or bought, so the next reading counts as the first.
local function forget_balance(tx, account)
  local reading, period = balance.reading(tx, account), reconciliation.state(tx, account)
  reading.balance_at, reading.unreadable, period.base_at, period.disturbed = 0, '', 0, 0
  if pauses.doubts_the_account(tx, account) then pauses.set_empty(tx, account, false) end
end

local function publish_account(tx, provider, sent)
  local account = accounts.titled(tx, sent.terms.title)
  local rate, own = limiters.rate(account), budgets.of_account(tx, account)
  if reconciliation.state(tx, account).closed_at == 0 then reconciliation.begin(tx, account) end
  -- What has flowed in so far did so under the old limits.
  if rate > 0 and account.ceiling > 0 then limiters.all(tx, account) end
  if rate == 0 or rate > sent.terms.ceiling then limiters.set_rate(account, sent.terms.ceiling) end
  if sent.terms.priced and not account.priced then
    -- What it has spent so far gets its first price.
    for period, budget in next, { day = funds.of_fleet(tx).day, month = funds.of_fleet(tx).month } do
      own[period].paid = math.floor(own[period].spent * sent.terms.rate + 0.5)
      budget.paid = budget.paid + own[period].paid
    end
  end
  for field, value in next, sent.terms do
    account[field] = value
  end
  account.provider, account.listed = provider.name, true
  account.spans = #sent.windows > 0 and cmsgpack.pack(sent.windows) or ''
  if sent.key_mark ~= '' and sent.key_mark ~= account.key_mark then
    if account.key_mark ~= '' then forget_balance(tx, account) end
    account.key_mark = sent.key_mark
  end
  budgets.set_limit(own.day, sent.daily)
  budgets.set_limit(own.month, sent.monthly)
  balance.reading(tx, account).metered = provider.metered
  balance.update_budget(tx, account)
  if select(2, pauses.ready_at(tx, account)) then pauses.doubt(tx, account) end
  return account.name .. '=' .. ('%.17g'):format(account.rate)
end

local function publish_provider(tx, sent)
  local provider, roster = accounts.provider(tx, sent.name), {}
  if provider.weight ~= sent.terms.weight then prices.note_change(tx) end
  for field, value in next, sent.terms do
    provider[field] = value
  end
  for i, account in ipairs(sent.accounts) do
    roster[i] = publish_account(tx, sent, account)
  end
  provider.accounts = table.concat(roster, ' ')
end

return transition.by_leader(REQUEST, function(tx, request)
  local state, settings, all, heir, names = tx.fleet, fleet.settings(tx), funds.of_fleet(tx), find_heir(tx, request), {}
  if heir then
    state.first_account_was, state.first_account, state.plain_provider = state.first_account, heir.title, heir.provider
  end
  for _, provider in ipairs(accounts.providers(tx)) do
    for _, account in ipairs(accounts.of(tx, provider)) do
      account.listed = false
    end
    provider.accounts = ''
  end
  for i, provider in ipairs(request.providers) do
    names[i] = provider.name
    if provider.accounts[1].terms.is_implied then state.plain_provider = provider.name end
    publish_provider(tx, provider)
  end
  local has_another_worth = settings.measure ~= request.settings.measure
    or settings.money_a_worth ~= request.settings.money_a_worth
  if has_another_worth then prices.note_change(tx) end
  for field, value in next, request.settings do
    settings[field] = value
  end
  settings.providers = table.concat(names, ' ')
  fleet.set_lease(tx, request.lease)
  for budget, cap in next, { [all.day] = request.daily, [all.month] = request.monthly } do
    budgets.set_limit(budget, cap and cap.amount, cap and cap.in_money)
  end
  waiters.stir_all()
  idle_workers.wake_by(tx)
end)
