-- A worker's claim: its next calls, and when it should claim again.
--#include grants

-- The pacer hands its role on after this long, which spreads the calls over the workers.
local PACER_TURN = 250000

-- Returns what the worker does next, and when a claim is next worth making.
local function next_step(worker, is_full, granted, binding, ready_at)
  if binding == 'paused' then
    S.binding = binding
    return 'idle', 0
  elseif not ready_at and S.calls >= S.concurrency then
    S.binding = 'concurrency'
    return 'idle', 0
  elseif not ready_at and is_full then
    S.binding = 'concurrency'
    ring_bell()
    return 'full', now
  elseif binding == true then
    return 'wait', now
  end

  local pacer, pacer_due = S.pacer, S.next_claim
  S.binding = binding or ''
  if binding ~= 'hold' then ready_at = max(now, min(ready_at or math.huge, next_due())) end
  if ready_at == math.huge then
    S.pacer = ''
    return 'idle', 0
  elseif pacer ~= '' and pacer ~= worker and pacer_due > 0 and pacer_due <= ready_at and now < pacer_due + PACER_SLACK then
    return 'idle', pacer_due
  elseif pacer == worker and S.takers > 1 and now - S.pacer_since > PACER_TURN and granted then
    ring_bell()
    return 'idle', ready_at
  elseif pacer ~= worker then
    S.pacer, S.pacer_since = worker, now
  end
  return 'wait', ready_at
end

-- `W` is the worker's record. Returns the reply that the header of scripts/claim.lua describes.
local function claim(worker, W, serial, first, want)
  local held = PREFIX .. 'held:' .. worker
  if serial <= W.claim_serial then
    local again = {}
    for i = 1, serial == W.claim_serial and W.claim_count or 0 do
      again[i] = call('HGET', held, digits(first + i - 1)) or ''
    end
    return { 'wait', 0, again }
  end

  -- No worker takes all the slots while others could help, yet its groups stay worth a round trip.
  local share = max(math.ceil(S.concurrency / max(1, S.takers)), min(64, math.ceil(S.concurrency / 4)))
  local room = min(want, S.concurrency - S.calls, share - W.calls)
  local held_until = max(S.hold_until, S.brake_until)
  local calls, binding, ready_at = {}, nil, nil

  if S.paused ~= '' or S.empty_at > 0 or results_full() then
    binding = 'paused'
  elseif held_until > now then
    binding, ready_at = 'hold', held_until
  elseif room > 0 then
    bring_back_due()
    calls, binding, ready_at = grant(room)
  end

  W.claim_serial, W.claim_count, W.calls = serial, #calls, W.calls + #calls
  if #calls > 0 then
    local fields, format = {}, string.format
    for i, packed in ipairs(calls) do fields[2 * i - 1], fields[2 * i] = format('%d', first + i - 1), packed end
    call('HSET', held, unpack(fields))
  end
  if call('ZADD', PREFIX .. 'workers', digits(now), worker) == 1 then call('PERSIST', PREFIX .. 'worker:' .. worker) end

  -- A worker that wants nothing has not looked for work, so it leaves the pacing as it is.
  if want == 0 then return { 'wait', 0, {} } end
  ringing = false -- this claim has seen whatever was brought back before it
  local step, next_claim = next_step(worker, W.calls >= share, #calls > 0, binding, ready_at)
  S.next_claim = next_claim
  return { step, step == 'wait' and next_claim - now or 0, calls }
end
