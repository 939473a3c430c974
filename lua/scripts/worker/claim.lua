-- Grants a worker its next calls, which are attached to the reply.
local calls = require('calls.calls')
local claims = require('calls.claims')
local transition = require('frame.transition')

return transition.by_anyone(claims.REQUEST, function(tx, request)
  if not tx.fleet.restored then return claims.reply('idle') end
  return claims.claim(tx, calls.worker(tx, request.worker), request)
end)
