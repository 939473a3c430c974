-- Gives up the leadership, so that a standby need not wait out the lease.
local transition = require('frame.transition')

return transition.by_leader({}, function(tx)
  tx.fleet.leader, tx.fleet.leader_until = 'none', 0
end)
