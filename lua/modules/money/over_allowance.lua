-- What becomes of a task whose client's allowance lacks its price. A strict job's task waits. Any other waits only
-- while some of what is reserved for the client may yet come back unspent, and is then skipped.
local allowances = require('money.allowances')
local amounts = require('frame.amounts')
local ending = require('queue.ending')
local keys = require('frame.keys')
local reservations = require('money.reservations')
local units = require('frame.units')

local over_allowance = {}

-- A reservation that has not moved for this long is taken to stay. No call is open for longer.
local STAYING = 5 * units.MINUTE
-- A task is looked at again after this share of the time that it has waited.
local SHARE_OF_THE_WAIT, SOONEST, LATEST = 1 / 8, units.SECOND / 10, units.MINUTE

local function may_come_back(tx, task, client)
  local reserved = allowances.reserved(client)
  if reserved ~= task.saw_reserved then
    task.saw_reserved, task.saw_at = reserved, tx.now
  end
  return reserved > 0 and tx.now - task.saw_at < STAYING and redis.call('EXISTS', keys.bounded) == 1
end

-- The task's verdict, or false if it is to wait.
function over_allowance.verdict(tx, job, task, client, price)
  if reservations.is_flexible(job) and may_come_back(tx, task, client) then return false end
  allowances.note_denial(tx, client)
  if not reservations.is_flexible(job) then return false end
  local detail = 'It needs %s, and the allowance of %s had %s left. '
    .. 'Raise that in budget.by_tag or wait for it to refill, and then replay the task.'
  local left = amounts.priced(tx, math.max(0, allowances.room(tx, client)))
  return ending.verdict('skipped', 'budget', detail:format(amounts.priced(tx, price), (client:gsub('=', ' ', 1)), left))
end

function over_allowance.next_look(tx, task)
  if task.waits_since == 0 then task.waits_since = tx.now end
  return tx.now + math.floor(math.min(LATEST, math.max(SOONEST, (tx.now - task.waits_since) * SHARE_OF_THE_WAIT)))
end

return over_allowance
