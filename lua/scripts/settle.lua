-- Books a worker's replies: results, charges, retries and freed slots.
-- Takes: worker, the settlement's serial number, whether it can take calls, the announced request
-- rate, how long the limit is exhausted; then for each call its number, the packed call, latency,
-- HTTP status, Retry-After, its outcome, whether that holds for a batch as a whole, and for each
-- task an outcome, charge, request id, detail and body.
-- Replies: claim (do so now) | ok | unready (no coordinator has set the fleet up; keep the replies).
-- A repeated serial changes nothing.
--#include late
--#include signals

local worker, serial, taking = text(), number(), flag()
if S.restored == 0 then return { 'unready' } end
local W = record(PREFIX .. 'worker:' .. worker)
if serial <= W.settle_serial then return { 'claim' } end
W.settle_serial = serial
note_limit(number(), number())

local replies, numbers = {}, {}
while more_arguments() do
  local call_number = text()
  local sent = unpack_call(worker, call_number, text())
  local latency, http, retry_after, outcome, whole_batch = number(), number(), number(), text(), flag()
  sent.latency, sent.outcome, sent.retry_after = latency, outcome, retry_after
  for _, item in ipairs(sent) do
    item.answer = {
      outcome = text(), charge = number(), request_id = text(), detail = text(), body = text(),
      http = http, retry_after = retry_after, whole_batch = whole_batch,
    }
  end
  replies[#replies + 1], numbers[#numbers + 1] = sent, call_number
end

local held, lost = PREFIX .. 'held:' .. worker, PREFIX .. 'lost:' .. worker
local still_held = call('HMGET', held, unpack(numbers))
local freed = call('HDEL', held, unpack(numbers))
S.calls, W.calls, W.settled = S.calls - freed, W.calls - freed, W.settled + #replies

for i, sent in ipairs(replies) do
  local outcome, outage, throttled = sent.outcome, false, nil
  if outcome ~= 'unsent' then note_call(sent, outcome) end
  if not HANDED_BACK[outcome] then outage = note_health(sent, outcome == 'transient' or outcome == 'timeout') end
  local lost_at = not still_held[i] and tonumber(call('HGET', lost, numbers[i]))
  if lost_at then call('HDEL', lost, numbers[i]) end
  for _, item in ipairs(sent) do
    local answer = item.answer
    answer.outage = outage
    if answer.outcome == 'throttled' then throttled = (throttled or 0) + item.price end
    if still_held[i] then
      conclude(sent, item, answer)
    elseif lost_at then
      conclude_late(sent, item, answer, lost_at)
    else
      conclude_stray(sent, item, answer)
    end
  end
  if throttled then note_throttle(sent, throttled, sent.retry_after) end
end

-- The worker that freed a slot, or put work back, is the nearest one to claim.
if S.binding == 'concurrency' then wake() end
if taking and (ringing or S.binding == 'concurrency') then
  ringing = false
  return commit({ 'claim' })
end
return commit()
