-- Takes one step of the upgrade from an older format, and says whether that is done.
-- Format 3 only adds fields to format 2, so the stamp is all that such a fleet needs.
local fleet = require('frame.fleet')
local format1 = require('upgrade.format1')
local transition = require('frame.transition')

return transition.upgrading({}, function(tx)
  local state = tx.fleet
  if not transition.is_outdated(tx) then return { done = true } end
  if state.format < fleet.FORMAT then
    state.leader, state.leader_until = 'none', 0
  end
  return { done = not format1.is_pending(tx) or format1.step(tx) }
end)
