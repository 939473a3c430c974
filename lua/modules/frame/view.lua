-- The fleet at one instant: the fields of its records and what follows from them, for the whole and for each account.
local accounts = require('frame.accounts')
local balance = require('money.balance')
local books = require('money.books')
local budgets = require('money.budgets')
local calendar = require('frame.calendar')
local fleet = require('frame.fleet')
local funds = require('money.funds')
local idle_workers = require('pace.idle_workers')
local journal = require('frame.journal')
local keys = require('frame.keys')
local limiters = require('pace.limiters')
local pauses = require('pace.pauses')
local reconciliation = require('money.reconciliation')
local records = require('frame.records')
local shortage = require('money.shortage')
local signals = require('pace.signals')
local waiters = require('money.waiters')
local waiting = require('queue.waiting')

local view = {}

-- Of one sorted set or two. It is 0 if they are empty.
local function first_score(key, other)
  local first = math.min(waiting.earliest_in(key), other and waiting.earliest_in(other) or math.huge)
  return first < math.huge and first or 0
end

local function of_budget(budget) return records.copy(budget, {}) end

local function of_account(tx, account)
  local own = budgets.of_account(tx, account)
  local seen = {
    id = account.name,
    day = of_budget(own.day),
    month = of_budget(own.month),
    credit_rate = limiters.rate(account),
    request_limit = limiters.request_limit(tx, account),
    calls = limiters.open_calls(tx, account),
    credits_in_flight = own.balance.reserved,
    booked = own.balance.spent,
    balance = balance.limit(balance.reading(tx, account), false),
    doubts_the_account = pauses.doubts_the_account(tx, account),
    is_held = accounts.has_word(idle_workers.dispatch(tx).held, account.title),
  }
  local owners = { limiters.pacing, signals.totals, pauses.state, books.figures, balance.reading, reconciliation.state }
  for _, open in ipairs(owners) do
    records.copy(open(tx, account), seen)
  end
  records.copy(account, seen)
  seen.unbilled_list, seen.spans, seen.key_mark = nil, nil, nil
  return seen
end

local function of_provider(tx, provider, list, reserved, wants_credits)
  for i, account in ipairs(list) do
    list[i] = of_account(tx, account)
  end
  if not accounts.sole_provider(tx) then
    local name = funds.name_of(provider)
    reserved, wants_credits = funds.reserved(name), redis.call('EXISTS', keys.waiters(name)) > 0
  end
  return {
    name = provider.name,
    accounts = list,
    weight = provider.weight,
    reserved = reserved,
    wants_credits = wants_credits,
    balance_is_fresh = balance.is_fresh(tx, provider),
  }
end

function view.of_fleet(tx)
  local all = funds.of_fleet(tx)
  local seen = {
    now = tx.now,
    reserved = all.reserved.reserved,
    results_full = journal.is_full(tx),
    inbox = redis.call('XLEN', keys.inbox),
    journal = redis.call('XLEN', keys.journal),
    open_jobs = redis.call('ZCARD', keys.jobs),
    starting = redis.call('ZCARD', keys.starting),
    lacking = redis.call('SCARD', keys.lacking),
    has_news_of_credits = shortage.has_news(tx),
    has_lanes_to_serve = redis.call(
      'EXISTS',
      keys.tiers,
      keys.due,
      keys.wakeups,
      keys.napping,
      keys.made,
      keys.answered
    ) > 0,
    sweeping = redis.call('SCARD', keys.sweeping),
    answered = redis.call('ZCARD', keys.answered),
    made = redis.call('ZCARD', keys.made),
    lots = redis.call('ZCARD', keys.lots),
    bounded_jobs = redis.call('SCARD', keys.bounded),
    today = calendar.today(tx).day,
    has_twins = redis.call('EXISTS', keys.asked) > 0,
    next_timer = first_score(keys.timers, keys.unattended),
    quietest_worker = first_score(keys.workers),
  }
  for _, open in ipairs({ fleet.state, fleet.settings, idle_workers.dispatch, journal.output }) do
    records.copy(open(tx), seen)
  end
  local providers, wants_credits = {}, redis.call('EXISTS', keys.uncovered, keys.waiters(waiters.FLEET)) > 0
  for i, provider in ipairs(accounts.providers(tx)) do
    providers[i] = of_provider(tx, provider, accounts.of(tx, provider), seen.reserved, wants_credits)
  end
  -- An upgraded fleet has its account before any coordinator has named that.
  local first = #providers == 0 and accounts.named(tx, accounts.FIRST)
  if first and first.is_implied then
    providers[1] = of_provider(tx, accounts.provider_of(tx, first), { first }, seen.reserved, wants_credits)
  end
  seen.day, seen.month, seen.providers = of_budget(all.day), of_budget(all.month), providers
  return seen
end

return view
