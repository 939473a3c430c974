-- What a reply says about the provider as a whole: throttles, outages, an empty account.
--#include bell
--#include bucket
--#include prices

local OUTAGE_CALLS = 20
local FIRST_REST = SECOND
-- After a throttle nothing is sent until the coordinator has cut the rate, or for this long.
local BRAKE = 250000
local LATENCY_BOUNDS_MS = { 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000 }

local counts = memo(function() return 0 end)
local latency_fields = memo(function(i) return 'latency ' .. (LATENCY_BOUNDS_MS[i] or 'over') end)

local function hold(duration)
  refill()
  S.hold_until = max(S.hold_until, now + duration)
end

-- Throttles of calls sent before a limit was announced are explained by it, and cut nothing.
local function note_limit(announced, exhausted_for)
  if announced > 0 and announced ~= S.announced_rate then
    refill()
    if S.announced_rate == 0 or announced < S.announced_rate then S.cut_at, S.request_tokens = now, 0 end
    S.announced_rate = announced
  end
  if exhausted_for > 0 then hold(exhausted_for) end
end

local function note_throttle(sent, cost, retry_after)
  S.throttled_calls, S.throttled_credits = S.throttled_calls + 1, S.throttled_credits + cost / 1000000
  if retry_after > 0 then hold(retry_after) end
  if sent.at > S.cut_at then
    refill()
    S.throttled_sent_at, S.brake_until, S.tokens = max(S.throttled_sent_at, sent.at), now + BRAKE, min(0, S.tokens)
  end
end

-- Returns whether the endpoint is in an outage, which is not the task's fault.
local function note_health(sent, failed)
  local lane = sent[1].lane
  local name, endpoint = lane.class.endpoint_name, lane.class.endpoint
  if failed and endpoint.rest_for == 0 then
    endpoint.failing = endpoint.failing + call('SADD', PREFIX .. 'failing:' .. name, lane.job .. '\n' .. sent[1].task.id)
    if endpoint.failing >= OUTAGE_CALLS then
      endpoint.rest_for, endpoint.rest_until = FIRST_REST, now + FIRST_REST
      raise_alert('outage ' .. name, '', name .. ' is resting: ' .. OUTAGE_CALLS ..
        ' different calls to it failed in a row. It is tried now and then; other endpoints go on.')
    end
  elseif not failed and endpoint.failing > 0 then
    call('DEL', PREFIX .. 'failing:' .. name)
    if endpoint.rest_for > 0 then
      call('ZADD', PREFIX .. 'wakeups', digits(now), name)
      clear_alert('outage ' .. name, '')
      wake()
    end
    endpoint.failing, endpoint.rest_for, endpoint.rest_until = 0, 0, 0
  end
  return endpoint.rest_for > 0
end

-- `outcome` is the call's as a whole.
local function note_latency(latency)
  local bucket = 1
  while LATENCY_BOUNDS_MS[bucket] and latency > LATENCY_BOUNDS_MS[bucket] * 1000 do bucket = bucket + 1 end
  local field = latency_fields[bucket]
  counts[field], S.latency_total = counts[field] + 1, S.latency_total + latency
end

local function note_calls(sent, outcome, count)
  local field = outcome .. ' ' .. sent[1].lane.class.endpoint_name
  counts[field], S.answered_calls = counts[field] + count, S.answered_calls + count
  if outcome == 'success' then
    S.refusals = 0
  elseif outcome == 'throttled' or outcome == 'bad_key' or outcome == 'out_of_credits' then
    -- Any of these may be an empty account, which the coordinator tells from the balance.
    S.refusals, S.refused_price = S.refusals + count, sent[1].price
    if outcome == 'out_of_credits' and S.empty_at == 0 and sent.at > S.refilled_account_at then S.empty_at = now end
  end
end

closing[#closing + 1] = function()
  for field, count in pairs(counts) do call('HINCRBY', PREFIX .. 'counts', field, count) end
end
