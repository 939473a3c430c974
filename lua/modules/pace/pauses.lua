-- Why the whole fleet may stand still: a pause by hand, an empty account, or results that wait for SQL.
--
-- One reply that says "out of credits" pauses the fleet. Unless the balance agrees, other tasks are then
-- tried one at a time, and the first success ends the pause.
local balance = require('money.balance')
local idle_workers = require('pace.idle_workers')
local journal = require('frame.journal')
local keys = require('frame.keys')
local records = require('frame.records')
local units = require('frame.units')

local pauses = {}

local QUICK_TRIALS, QUICK_TRIAL_GAP, TRIAL_GAP = 16, units.SECOND / 4, 15 * units.SECOND
-- Some providers report an empty account as a throttle or a bad key, and only the balance tells.
local REFUSALS_TO_SUSPECT_THE_ACCOUNT = 4

local PAUSES = {
  paused = '', -- the reason of a pause by hand
  empty_at = 0,
  resumed_at = 0,
  trial_at = 0, -- when an empty account is next tried; 0 while the balance agrees that it is empty
  trials = 0,
  refusals = 0, -- calls in a row that were refused, and the price of the last
  refused_price = 0,
  unreachable = false, -- the last call could not connect
}

function pauses.state(tx) return records.open(tx, keys.pauses, PAUSES) end

function pauses.set_empty(tx, is_empty)
  local state = pauses.state(tx)
  if not is_empty then
    state.empty_at, state.resumed_at, state.trial_at, state.refusals = 0, tx.now, 0, 0
  elseif state.empty_at == 0 then
    state.empty_at, state.trials = tx.now, 0
  end
  idle_workers.wake_by(tx)
end

function pauses.note_success(tx, sent_at)
  local state = pauses.state(tx)
  state.refusals = 0
  if state.empty_at > 0 and sent_at >= state.empty_at then pauses.set_empty(tx, false) end
end

function pauses.note_refusal(tx, sent_at, price, is_out_of_credits)
  local state = pauses.state(tx)
  state.refusals, state.refused_price = state.refusals + 1, price
  if is_out_of_credits and state.empty_at == 0 and sent_at >= state.resumed_at then
    pauses.set_empty(tx, true)
    state.trial_at = balance.could_pay(tx, price) and tx.now or 0
  end
end

function pauses.doubts_the_account(tx)
  local state = pauses.state(tx)
  return state.empty_at > 0 or state.refusals >= REFUSALS_TO_SUSPECT_THE_ACCOUNT
end

-- Follows a new reading of the balance.
function pauses.note_balance(tx, has_risen)
  local state = pauses.state(tx)
  if not pauses.doubts_the_account(tx) then return end
  if not balance.could_pay(tx, state.refused_price) then
    pauses.set_empty(tx, true)
    state.trial_at = 0
  elseif state.empty_at > 0 and (has_risen or tx.fleet.open == 0) then
    pauses.set_empty(tx, false)
  elseif state.empty_at > 0 and state.trial_at == 0 then
    state.trial_at = tx.now
    idle_workers.wake_by(tx)
  end
end

function pauses.note_trial(tx)
  local state = pauses.state(tx)
  state.trials = state.trials + 1
  state.trial_at = tx.now + (state.trials < QUICK_TRIALS and QUICK_TRIAL_GAP or TRIAL_GAP)
end

-- When the fleet may next send, which is never while it waits for somebody else, and whether only a trial.
function pauses.ready_at(tx)
  local state = pauses.state(tx)
  if state.paused ~= '' or journal.is_full(tx) then return math.huge, false end
  if state.empty_at == 0 then return 0, false end
  return state.trial_at > 0 and state.trial_at or math.huge, true
end

-- Whether the working clock runs: calls can go out, and nothing is known to be wrong with the account.
function pauses.is_working(tx)
  local ready_at, is_trial = pauses.ready_at(tx)
  if ready_at == math.huge or pauses.state(tx).unreachable or is_trial and not balance.reading(tx).metered then
    return false
  end
  return redis.call('EXISTS', keys.workers) == 1 and redis.call('HEXISTS', keys.alerts, 'key') == 0
end

return pauses
