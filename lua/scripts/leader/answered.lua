-- Tells the waiting twins of some requests that SQL now has their answer.
-- Replies with how many of the requests are `done`. The next call goes on with the others.
local transition = require('frame.transition')
local twins = require('reuse.twins')
local wire = require('frame.wire')

local TASKS_A_CALL = 128

return transition.by_leader(
  { requests = wire.list('string') },
  function(tx, request) return { done = twins.note_answers(tx, request.requests, TASKS_A_CALL) } end
)
