-- Reservations. A job holds a `pot` for its waiting tasks, a `spare` for retries and `flying` for
-- its open calls. S.reserved is the sum of all three over all jobs, and of S.pool, through which
-- credits pass from one job to another.
--#include calendar

-- Nothing is refused or skipped on a balance older than this.
local FRESH = 2 * SECOND

local function balance_is_fresh() return S.metered == 0 or now - S.balance_at < FRESH end

-- S.balance was stored with S.booked added, so every later charge comes off it at once.
local function available(with_expiring)
  if with_expiring == nil then with_expiring = S.expiring_counts == 1 end
  local least = math.huge
  if S.metered == 1 then least = S.balance - S.booked + (with_expiring and S.expiring or 0) end
  if S.daily >= 0 then least = min(least, S.daily - spent(latest_day)) end
  if S.monthly >= 0 then least = min(least, S.monthly - spent(month_of(latest_day))) end
  return least - S.reserved
end

-- What the job's own `max_credits` leaves.
local function headroom(job)
  if job.capped == 0 then return math.huge end
  return job.max_credits - job.confirmed - job.unknown - job.pot - job.spare - job.flying
end

local function fundable(job) return job.spare + max(0, min(available(), headroom(job))) end

-- Adds to the pot, from the job's spare first: all of `amount` or nothing.
local function fund(job, amount)
  if amount > job.spare and amount > fundable(job) then return false end
  local from_spare = min(job.spare, amount)
  job.spare, job.pot = job.spare - from_spare, job.pot + amount
  S.reserved = S.reserved + amount - from_spare
  return true
end

local function release(job, amount)
  amount = min(amount, job.pot)
  job.pot, S.reserved = job.pot - amount, S.reserved - amount
end

local function release_all(job)
  S.reserved = S.reserved - job.pot - job.spare
  job.pot, job.spare = 0, 0
end

-- Leaves it to the coordinator to find credits for the job, or to skip some of its tasks.
local function mark_short(name, job)
  if job.short_since == 0 then job.short_since = now end
  call('SADD', PREFIX .. 'short', name)
end
