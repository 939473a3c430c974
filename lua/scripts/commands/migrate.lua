-- Takes one step of the upgrade from an older format, and says whether that is done.
-- Format 3 only adds to format 2. Its lists of holders and waiters are filled when the coordinator covers every job,
-- as it does after a change of price.
local fleet = require('frame.fleet')
local format1 = require('upgrade.format1')
local prices = require('money.prices')
local transition = require('frame.transition')

return transition.upgrading({}, function(tx)
  local state = tx.fleet
  if not transition.is_outdated(tx) then return { done = true } end
  if state.format < fleet.FORMAT then
    state.leader, state.leader_until = 'none', 0
  end
  local done = not format1.is_pending(tx) or format1.step(tx)
  if done then prices.note_change(tx) end
  return { done = done }
end)
