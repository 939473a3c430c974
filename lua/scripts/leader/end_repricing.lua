-- Ends a round of `cover` over every job, which began when the fleet's `repriced` was as given.
local transition = require('frame.transition')

return transition.by_leader({ repriced = 'number' }, function(tx, request) tx.fleet.covered = request.repriced end)
