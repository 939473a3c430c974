-- A worker's claim: its next calls, and when it should claim again.
local calls = require('calls.calls')
local fleet = require('frame.fleet')
local grants = require('calls.grants')
local idle_workers = require('pace.idle_workers')
local keys = require('frame.keys')
local limiters = require('pace.limiters')
local pauses = require('pace.pauses')
local sending = require('calls.sending')
local units = require('frame.units')
local waiting = require('queue.waiting')

local claims = {}

local max, min = math.max, math.min

claims.REQUEST = {
  worker = 'string',
  serial = 'number', -- a repeated one gets the same calls again
  first_call = 'number', -- the number for the first call that it is granted
  most = 'number',
  upstream = 'string',
}

-- The pacer hands its role on after this long, which spreads the calls over the workers.
local PACER_TURN = 250000

-- A reply says what the worker does next:
--   wait  claim again after `wait` microseconds    idle  wait to be woken    full  wait for an own reply
function claims.reply(step, wait) return { next = step, wait = wait or 0 } end

-- No worker takes all the slots while others could help, yet its groups stay worth a round trip.
local function share_of_slots(tx)
  local slots = fleet.settings(tx).concurrency
  return max(math.ceil(slots / max(1, idle_workers.dispatch(tx).takers)), min(64, math.ceil(slots / 4)))
end

-- Only one worker sleeps until `ready_at`. Returns what this one does, and when a claim is next worth making.
local function choose_pacer(tx, worker, ready_at, was_granted)
  local dispatch = idle_workers.dispatch(tx)
  local pacer, due = dispatch.pacer, dispatch.next_claim
  if ready_at == math.huge then
    dispatch.pacer = ''
    return 'idle', 0
  elseif
    pacer ~= ''
    and pacer ~= worker.name
    and due > 0
    and due <= ready_at
    and tx.now < due + idle_workers.PACER_SLACK
  then
    return 'idle', due
  elseif
    pacer == worker.name
    and dispatch.takers > 1
    and tx.now - dispatch.pacer_since > PACER_TURN
    and was_granted
  then
    idle_workers.wake_one(tx)
    return 'idle', ready_at
  elseif pacer ~= worker.name then
    dispatch.pacer, dispatch.pacer_since = worker.name, tx.now
  end
  return 'wait', ready_at
end

-- What stopped a claim that looked for work, what the worker does next, and when a claim is next worth making.
local function after_grant(tx, worker, grant)
  local ready_at = grant.ready_at
  if limiters.open_calls(tx) >= fleet.settings(tx).concurrency then
    return 'concurrency', 'idle', 0
  elseif not grant.binding and worker.calls >= share_of_slots(tx) then
    idle_workers.wake_one(tx)
    return 'concurrency', 'full', tx.now
  elseif not grant.binding and sending.is_done(grant) then
    return idle_workers.dispatch(tx).binding, 'wait', tx.now
  end
  -- Whatever is due already waits for the limiter too.
  local due = min(waiting.earliest_in(keys.due), waiting.earliest_in(keys.wakeups))
  if due > tx.now or not grant.binding then ready_at = min(ready_at, due) end
  return grant.binding or '', choose_pacer(tx, worker, max(tx.now, ready_at), #grant.calls > 0)
end

local function repeated(worker, request)
  local again = {}
  for i = 1, request.serial == worker.claim_serial and worker.claim_count or 0 do
    again[i] = redis.call('HGET', keys.calls(worker.name), units.digits(request.first_call + i - 1)) or ''
  end
  return claims.reply('wait'), again
end

-- Returns the reply and the packed calls. A repeat has an empty one for each call that has been given up since.
function claims.claim(tx, worker, request)
  if request.serial <= worker.claim_serial then return repeated(worker, request) end
  worker.claim_serial, worker.claim_count = request.serial, 0
  calls.note_presence(tx, worker)
  -- A worker that wants nothing does not look for work, so it leaves the pacing as it is.
  if request.most == 0 then return claims.reply('wait') end
  if request.upstream ~= tx.fleet.upstream then return claims.reply('idle') end

  local pacing, dispatch = limiters.pacing(tx), idle_workers.dispatch(tx)
  local resumes_at, is_trial = pauses.ready_at(tx)
  local held_until, granted, step = max(pacing.hold_until, pacing.brake_until), {}
  if max(resumes_at, held_until) > tx.now then
    idle_workers.let_sleep(tx)
    dispatch.binding = resumes_at > tx.now and 'paused' or 'hold'
    step, dispatch.next_claim = choose_pacer(tx, worker, max(resumes_at, held_until), false)
  else
    local grant = grants.gather(tx, max(0, min(request.most, share_of_slots(tx) - worker.calls)), is_trial)
    granted, worker.claim_count = grant.calls, #grant.calls
    calls.open(worker, request.first_call, granted)
    if is_trial and #granted > 0 then pauses.note_trial(tx) end
    idle_workers.let_sleep(tx)
    dispatch.binding, step, dispatch.next_claim = after_grant(tx, worker, grant)
  end
  return claims.reply(step, step == 'wait' and dispatch.next_claim - tx.now or 0), granted
end

return claims
