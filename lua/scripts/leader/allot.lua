-- Reserves credits in its clients' allowances for a job that is starting, as far as there is room.
-- Replies with what each of them has been `allotted`.
local allotments = require('money.allotments')
local jobs = require('queue.jobs')
local transition = require('frame.transition')
local wire = require('frame.wire')

local REQUEST = { job = 'string', clients = wire.list({ name = 'string', wanted = 'number' }) }

return transition.by_leader(REQUEST, function(tx, request)
  local job, allotted = jobs.named(tx, request.job), {}
  for i, client in ipairs(request.clients) do
    allotted[i] = job.state == 'starting' and allotments.allot(tx, job, client.name, client.wanted) or client.wanted
  end
  return { allotted = allotted }
end)
