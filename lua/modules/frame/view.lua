-- The fleet at one instant, as one flat map: the fields of its records, and what follows from them.
local balance = require('money.balance')
local books = require('money.books')
local budgets = require('money.budgets')
local calendar = require('frame.calendar')
local fleet = require('frame.fleet')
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

local view = {}

local function first_score(key) return tonumber(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or 0 end

local function limit_of(budget) return budget.limited and budget.limit or -1 end

function view.of_fleet(tx)
  local all = budgets.of_fleet(tx)
  local seen = {
    now = tx.now,
    rate = limiters.rate(),
    request_limit = limiters.request_limit(tx),
    calls = limiters.open_calls(tx),
    reserved = all.balance.reserved,
    booked = all.balance.spent,
    balance = balance.limit(balance.reading(tx), false),
    balance_is_fresh = balance.is_fresh(tx),
    doubts_the_account = pauses.doubts_the_account(tx),
    daily = limit_of(all.day),
    monthly = limit_of(all.month),
    spent_today = all.day.spent,
    spent_this_month = all.month.spent,
    results_full = journal.is_full(tx),
    inbox = redis.call('XLEN', keys.inbox),
    journal = redis.call('XLEN', keys.journal),
    open_jobs = redis.call('ZCARD', keys.jobs),
    starting = redis.call('ZCARD', keys.starting),
    lacking = redis.call('SCARD', keys.lacking),
    wants_credits = redis.call('EXISTS', keys.uncovered, keys.waiters(waiters.FLEET)) > 0,
    has_news_of_credits = shortage.has_news(tx),
    has_lanes_to_serve = redis.call('EXISTS', keys.tiers, keys.due, keys.wakeups, keys.made, keys.answered) > 0,
    sweeping = redis.call('SCARD', keys.sweeping),
    answered = redis.call('ZCARD', keys.answered),
    made = redis.call('ZCARD', keys.made),
    bounded_jobs = redis.call('SCARD', keys.bounded),
    today = calendar.today(tx).day,
    has_twins = redis.call('EXISTS', keys.asked) > 0,
    next_timer = first_score(keys.timers),
    quietest_worker = first_score(keys.workers),
  }
  -- stylua: ignore
  local owners = {
    fleet.state, fleet.settings, limiters.pacing, signals.totals, pauses.state, idle_workers.dispatch,
    books.figures, balance.reading, reconciliation.state, journal.output,
  }
  for _, open in ipairs(owners) do
    records.copy(open(tx), seen)
  end
  seen.unbilled_list, seen.spans, seen.money = nil, nil, nil
  return seen
end

return view
