-- Books a worker's replies: results, charges, retries and freed slots.
-- Where that leaves work for the worker, it claims in the same step.
-- Takes: what `claim` takes, the settlement's serial number, the announced request rate, how long
-- the limit is exhausted, how many calls there are, their numbers; then in that order
--   call   the packed call, latency, HTTP status, Retry-After, its outcome, whether that holds for a
--          batch as a whole, and for each task an outcome, charge, request id, detail and body
--   alike  single calls of one lane and one claim that succeeded: how many, the HTTP status and charge
--          of all, and for each the packed call, latency, request id and body
-- Replies as `claim` does, with two more steps:
--   ok  no claim was made    unready  no coordinator has set the fleet up; keep the replies
-- A repeated serial changes nothing, and gets the same calls again.
--#include late
--#include signals
--#include claims

local worker, claim_serial, first, want, serial = text(), number(), number(), number(), number()
if S.restored == 0 then return { 'unready', 0, {} } end
local W = record(PREFIX .. 'worker:' .. worker)
if serial <= W.settle_serial then
  return claim_serial <= W.claim_serial and claim(worker, W, claim_serial, first, want) or { 'ok', 0, {} }
end
W.settle_serial = serial
note_limit(number(), number())

local numbers, done = { texts(number()) }, 0
local held, lost = PREFIX .. 'held:' .. worker, PREFIX .. 'lost:' .. worker
local still_held = call('HMGET', held, unpack(numbers))
local freed = call('HDEL', held, unpack(numbers))
S.calls, W.calls, W.settled = S.calls - freed, W.calls - freed, W.settled + #numbers

local function next_call(packed, latency)
  done = done + 1
  local sent = unpack_call(worker, numbers[done], packed)
  sent.latency = tonumber(latency)
  return sent
end

local function settle(sent, outcome, retry_after)
  local outage, throttled = false, nil
  if outcome ~= 'unsent' then
    note_calls(sent, outcome, 1)
    note_latency(sent.latency)
  end
  if not HANDED_BACK[outcome] then outage = note_health(sent, outcome == 'transient' or outcome == 'timeout') end
  local lost_at = not still_held[done] and tonumber(call('HGET', lost, numbers[done]))
  if lost_at then call('HDEL', lost, numbers[done]) end
  for _, item in ipairs(sent) do
    local answer = item.answer
    answer.outage = outage
    if answer.outcome == 'throttled' then throttled = (throttled or 0) + item.price end
    if still_held[done] then
      conclude(sent, item, answer)
    elseif lost_at then
      conclude_late(sent, item, answer, lost_at)
    else
      conclude_stray(sent, item, answer)
    end
  end
  if throttled then note_throttle(sent, throttled, retry_after) end
end

local sections = {}

function sections.call()
  local sent = next_call(texts(2))
  local http, retry_after, outcome, whole_batch = number(), number(), text(), flag()
  for _, item in ipairs(sent) do
    item.answer = {
      outcome = text(), charge = number(), request_id = text(), detail = text(), body = text(),
      http = http, retry_after = retry_after, whole_batch = whole_batch,
    }
  end
  settle(sent, outcome, retry_after)
end

function sections.alike()
  local count, answer = number(), { outcome = 'success', http = number(), charge = number(), retry_after = 0 }
  local sent = unpack_call(worker, '', ARGV[argument + 1])
  if freed < #numbers or not is_routine(sent[1], answer) then
    for _ = 1, count do
      sent = next_call(texts(2))
      sent[1].answer, answer.request_id, answer.body = answer, texts(2)
      settle(sent, 'success', 0)
    end
    return
  end
  note_calls(sent, 'success', count)
  note_health(sent, false)
  conclude_routine(sent, answer, count, function()
    local packed, latency, request_id, body = texts(4)
    done, latency = done + 1, tonumber(latency)
    note_latency(latency)
    return worker .. '/' .. numbers[done], packed, latency, request_id, body
  end)
end

while more_arguments() do sections[text()]() end

-- The worker that freed a slot, or put work back, is the nearest one to claim.
if S.binding == 'concurrency' then wake() end
if want > 0 and (ringing or S.binding == 'concurrency') then return commit(claim(worker, W, claim_serial, first, want)) end
return commit({ 'ok', 0, {} })
