-- The fleet at one instant, as flat pairs: the state hash and what stands beside it.
--#include calendar

local function view()
  local flat = call('HGETALL', KEYS[1])
  local function first_score(key) return call('ZRANGE', PREFIX .. key, 0, 0, 'WITHSCORES')[2] or '0' end
  for field, value in pairs({
    now = now,
    rate = call('GET', PREFIX .. 'rate') or '0',
    spent_today = spent(latest_day),
    spent_this_month = spent(month_of(latest_day)),
    inbox = call('XLEN', PREFIX .. 'inbox'),
    journal = call('XLEN', PREFIX .. 'journal'),
    open_jobs = call('ZCARD', PREFIX .. 'jobs'),
    starting = call('ZCARD', PREFIX .. 'starting'),
    short = call('SCARD', PREFIX .. 'short'),
    sweeping = call('SCARD', PREFIX .. 'sweeping'),
    next_timer = first_score('timers'),
    quietest_worker = first_score('workers'),
  }) do
    flat[#flat + 1] = field
    flat[#flat + 1] = type(value) == 'number' and digits(value) or value
  end
  return flat
end
