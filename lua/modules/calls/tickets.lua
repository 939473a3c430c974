-- A queued endpoint answers its paid call with a ticket. The task then waits among the delayed ones, and each of its
-- further calls is a poll, which is free and no attempt.
-- The task's `collect` has the waits: `after`, `every` and `give_up`.
local chains = require('queue.chains')
local ending = require('queue.ending')
local jobs = require('queue.jobs')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local units = require('frame.units')
local waiting = require('queue.waiting')

local tickets = {}

local GIVEN_UP = ending.verdict(
  'failed',
  'expired',
  'Its answer was not ready by collect.give_up. A replay polls the ticket before it pays again.'
)

local SHORTEST_WAIT = units.SECOND / 10

-- Whether the task has a ticket that is collected even if it is stopped, since that has been paid for.
function tickets.is_kept(job, task) return jobs.is_admitted(job) and task.ticket ~= '' and not task.ticket_expired end

-- As `ending.if_stopped`, but false for such a task. It may wait for longer than the mark of its cancellation lasts.
function tickets.if_stopped(job, task)
  local verdict = ending.if_stopped(job, task)
  if not tickets.is_kept(job, task) then return verdict end
  if verdict == ending.CANCELLED then task.is_cancelled = true end
  return false
end

-- `lane` is the one that the submit came from, and `charge` is what that cost, if it is known.
function tickets.issue(tx, lane, task, account, ticket, charge)
  -- A late ticket may find the task among the polls of a later one, which are free.
  if task.ticket == '' then task.paid_class = lane.class.name end
  task.ticket, task.ticket_until, task.ticket_charge = ticket, tx.now + task.collect.give_up, charge
  task.account, task.avoids = account.name, ''
  task.alone, task.failure, task.refusals, task.strikes, task.suspect = true, '', 0, 0, false
  local free = lanes.for_new(tx, lane.priority, lane.endpoint.name .. '@0', lane.job.name, lane.party)
  local polling = lanes.for_again(tx, free, task)
  local verdict = tickets.if_stopped(lane.job, task)
  if verdict then return ending.finish_waiting(tx, polling, task, verdict) end
  waiting.delay(tx, polling, task, math.min(tx.now + task.collect.after, task.ticket_until))
end

-- A ticket from an earlier round is timed from its first poll.
local function until_of(tx, task)
  if task.ticket_until == 0 then task.ticket_until = tx.now + task.collect.give_up end
  return task.ticket_until
end

-- The verdict on a task whose ticket has been waited for long enough; false for any other.
function tickets.verdict(tx, task) return task.ticket ~= '' and tx.now >= until_of(tx, task) and GIVEN_UP end

-- The wait for the next poll, which grows with the ticket's age from `after` to `every`. The last one is at `give_up`.
function tickets.delay(tx, task, retry_after)
  local waits, left = task.collect, until_of(tx, task) - tx.now
  local grown = math.max(waits.after, math.floor((waits.give_up - left) / 2), SHORTEST_WAIT)
  return math.min(math.max(math.min(grown, waits.every), retry_after), left)
end

-- Whether a poll shows that the ticket of an earlier round is of no use. One that has been given up once gets this
-- one look, and any other is waited for unless the provider has refused it.
function tickets.is_written_off(task, is_refused, is_answered)
  return task.rechecks and (is_refused or is_answered and task.ticket_expired)
end

-- The task is to be submitted again. It is packed anew, so no late poll is looked for any more.
function tickets.drop(tx, lane, task)
  if task.lost then redis.call('HDEL', keys.whereabouts(lane.job.name), task.id) end
  task.ticket, task.account = '', ''
  chains.send_for_pricing(tx, lane, task.asked ~= '' and task.asked or lane.endpoint.name, task)
end

-- For a task whose ticket has been collected or has failed, and which is to buy another. Returns a lane of that price.
function tickets.use_up(tx, lane, task)
  task.ticket, task.ticket_until, task.ticket_charge, task.account = '', 0, false, ''
  return lanes.for_new(tx, lane.priority, task.paid_class, lane.job.name, lane.party)
end

return tickets
