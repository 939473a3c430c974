-- Asks the leading coordinator to read the balance afresh.
local balance = require('money.balance')
local transition = require('frame.transition')

return transition.by_anyone({}, function(tx) balance.reading(tx).balance_asked_at = tx.now end)
