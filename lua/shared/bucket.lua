-- The fleet's two token buckets: credits, and requests where there is a limit on those.
--#include base

local ANNOUNCED_SHARE = 0.95
local REQUEST_BURST_SECONDS = 0.05

-- Brings both buckets up to now and returns their rates (a second) and sizes.
-- `requests` is 0 where there is no limit. Nothing flows in during a hold.
local function refill()
  local rate = (tonumber(call('GET', PREFIX .. 'rate')) or 0) * 1000000
  local requests = S.announced_rate * ANNOUNCED_SHARE
  if S.request_rate > 0 and (requests == 0 or S.request_rate < requests) then requests = S.request_rate end
  requests = requests * S.request_share
  -- An unset burst is not spent before the first call, since no reply could warn of a limit in time.
  local is_opening = S.burst_floor > 0 and S.sent_calls == 0
  local bucket = {
    rate = rate,
    burst = max(is_opening and 0 or S.burst, rate * S.burst_floor),
    requests = requests,
    request_burst = 1 + requests * REQUEST_BURST_SECONDS,
  }
  local seconds = max(0, now - max(S.refilled_at, S.hold_until)) / SECOND
  S.tokens = min(bucket.burst, S.tokens + seconds * rate)
  S.request_tokens = requests == 0 and 1 or min(bucket.request_burst, S.request_tokens + seconds * requests)
  S.refilled_at = now
  return bucket
end
