-- The one way for a task to end, whatever its status.
local accounts = require('frame.accounts')
local allotments = require('money.allotments')
local amounts = require('frame.amounts')
local fleet = require('frame.fleet')
local jobs = require('queue.jobs')
local journal = require('frame.journal')
local keys = require('frame.keys')
local prices = require('money.prices')
local reservations = require('money.reservations')
local twins = require('reuse.twins')
local units = require('frame.units')

local ending = {}

local credits, numeral = units.credits, units.numeral

-- A gateway's call has a key's id and a UUID for its id. Its notice says where its result is, so that gateways need not
-- read any other. They follow the notices as they come.
local CALL_ID, NOTICES_KEPT = '^' .. ('%x'):rep(12) .. '%-' .. ('%x'):rep(32) .. '$', '20000'
-- What an entry takes in Redis besides its id, payload, tags, body and detail.
local RESULT_OVERHEAD_BYTES = 288
-- Redis's allocator rounds a size up by as much as a quarter, and `results.keep` bounds real memory.
local ALLOCATOR_ROUNDING = 1.25

-- A verdict is a status, with a reason and a detail unless the task succeeded.
function ending.verdict(status, reason, detail) return { status = status, reason = reason, detail = detail } end

ending.SUCCEEDED = ending.verdict('succeeded', false, '')

-- By the `ending` of a job that was stopped early.
ending.WITH_JOB = {
  cancelled = ending.verdict('cancelled', 'cancelled', 'The job was cancelled.'),
  deadline = ending.verdict('skipped', 'deadline', 'The job passed its deadline before this task was sent.'),
  expired = ending.verdict('skipped', 'expired', 'The job was not admitted within 7 days.'),
  abandoned = ending.verdict('skipped', 'expired', 'The sender of the job stopped before it had sent all of it.'),
  superseded = ending.verdict('skipped', 'expired', 'A later run took the place of this job.'),
  unreadable = ending.verdict('skipped', 'unreadable', "None of the job's first pages could be read."),
  missed = ending.verdict('skipped', 'expired', 'The scheduled run could not be started.'),
}

ending.CANCELLED = ending.verdict('cancelled', 'cancelled', 'The task was cancelled.')

local BROKEN = ending.verdict('failed', 'broken', 'Its stream had begun when its worker went silent.')

-- The verdict on a task that is not to go on because its job has been stopped, it has been cancelled, or its
-- caller has had some of its stream.
function ending.if_stopped(job, task)
  if job.name ~= '' then return ending.WITH_JOB[job.ending] end
  local mark = task.is_cancelled or redis.call('GET', keys.cancelled(task.id))
  return mark and (mark == 'streaming' and BROKEN or ending.CANCELLED)
end

-- An origin has what a result says besides the task: a job's label, the endpoint, its provider and the priority.
-- `job` is the job in which the task is open, or false if it counts in none.
function ending.origin(job, label, endpoint, priority)
  return { job = job, label = label, endpoint = endpoint, provider = false, priority = numeral(priority) }
end

function ending.origin_of(tx, lane)
  local mine = tx.own[ending]
  if not mine[lane] then
    mine[lane] = ending.origin(lane.job, jobs.label(lane.job), lane.endpoint.name, lane.priority)
    mine[lane].is_of_a_key, mine[lane].provider = lane.is_of_a_key, lane.kind ~= 'made' and lane.provider.name
  end
  return mine[lane]
end

local function add(fields, name, value)
  local count = #fields
  fields[count + 1], fields[count + 2] = name, value
end

-- The optional fields that say nothing of the task itself, as a list of names and values.
local function spell_circumstances(origin, verdict, attempt)
  local fields, label = {}, origin.label
  local provider = attempt and (attempt.account and attempt.account.provider or attempt.provider) or origin.provider
  if provider and provider ~= '' then add(fields, 'provider', provider) end
  if label.job_id > 0 then add(fields, 'job_id', numeral(label.job_id)) end
  if label.replay > 0 then add(fields, 'replay', numeral(label.replay)) end
  if verdict.reason then
    add(fields, 'reason', verdict.reason)
    add(fields, 'detail', verdict.detail)
  end
  if not attempt then return fields end
  if attempt.account then add(fields, 'account', attempt.account.title) end
  for name, value in next, verdict == ending.SUCCEEDED and attempt.provenance or {} do
    add(fields, name, value)
  end
  if attempt.part.charge then add(fields, 'credits_charged', credits(attempt.part.charge)) end
  if attempt.reply.http_status then
    add(fields, 'http_status', numeral(attempt.reply.http_status))
    if attempt.reply.content_type ~= '' then add(fields, 'content_type', attempt.reply.content_type) end
    if attempt.reply.headers ~= '' then add(fields, 'headers', attempt.reply.headers) end
  end
  return fields
end

-- The fields of a task that has a chain or a ticket. Of one without data they say where a replay goes on, and of a
-- search's last page what was sought.
local function spell_lineage(tx, task, verdict, attempt)
  local fields, step = {}, verdict == ending.SUCCEEDED and attempt.part.step
  if task.account ~= '' and not attempt then add(fields, 'account', accounts.named(tx, task.account).title) end
  if task.parent ~= '' then add(fields, 'parent', task.parent) end
  if task.page > 0 then add(fields, 'page', numeral(task.page)) end
  if task.items_before > 0 then add(fields, 'items_before', numeral(task.items_before)) end
  if task.ticket ~= '' then add(fields, 'ticket', task.ticket) end
  if task.chain ~= '' and (verdict.reason or step and step.unread) then add(fields, 'chain', task.chain) end
  if task.page > 0 and verdict.reason == 'budget' then add(fields, 'stopped', 'budget') end
  if step and step.stopped ~= '' then add(fields, 'stopped', step.stopped) end
  if step and step.unread then add(fields, 'unread', numeral(step.unread)) end
  if step and step.found_at > 0 then
    add(fields, 'found_at', numeral(step.found_at))
    add(fields, 'found', step.found)
  end
  return fields
end

-- Tasks mostly end in runs that are alike, so an origin keeps what it has spelt for its last one: the `fields` that
-- follow the payload, how many of them say nothing of the task itself, and the figures as `texts`.
local function spell_for(tx, origin, task, verdict, attempt)
  local last, attempts, confirmed, unknown = origin.last, task.attempts, task.confirmed, task.unknown
  if not last or last.verdict ~= verdict or last.attempt ~= attempt then
    local fields = spell_circumstances(origin, verdict, attempt)
    last = { verdict = verdict, attempt = attempt, fields = fields, count = #fields }
    origin.last = last
  end
  if last.attempts ~= attempts or last.confirmed ~= confirmed or last.unknown ~= unknown or last.paid ~= task.paid then
    last.attempts, last.confirmed, last.unknown, last.paid = attempts, confirmed, unknown, task.paid
    local cost = fleet.settings(tx).measure ~= '' and amounts.spelt_money(task.paid)
    last.texts = { numeral(attempts), credits(confirmed), credits(unknown), units.timestamp(tx.now), cost }
  end
  return last.fields, last.count, last.texts
end

-- Writes the task's result and counts it. The caller has taken the task out of wherever it was.
-- `attempt` is the one that it ends on, if any. Its `provenance` has the fields that say where an answer is from.
function ending.finish(tx, origin, task, verdict, attempt)
  local fields, n, texts = spell_for(tx, origin, task, verdict, attempt)
  local status, id, payload, tags = verdict.status, task.id, task.payload, task.tags
  local bytes = #id + #payload + #tags + #verdict.detail
  if texts[5] then
    fields[n + 1], fields[n + 2], n = 'cost', texts[5], n + 2
  end
  if task.request ~= '' then
    fields[n + 1], fields[n + 2], n = 'request', task.request, n + 2
  end
  if tags ~= '' then
    fields[n + 1], fields[n + 2], n = 'tags', tags, n + 2
  end
  if task.at ~= '' then
    fields[n + 1], fields[n + 2], n = 'task_order', task.at, n + 2
  end
  if task.kept ~= '' then
    fields[n + 1], fields[n + 2], n, bytes = 'kept', task.kept, n + 2, bytes + #task.kept
  end
  if task.reuse ~= '' then
    fields[n + 1], fields[n + 2], n = 'reuse', task.reuse, n + 2
  end
  if task.chain ~= '' or task.ticket ~= '' then
    for _, field in ipairs(spell_lineage(tx, task, verdict, attempt)) do
      fields[n + 1], n, bytes = field, n + 1, bytes + #field
    end
  end
  if attempt and attempt.request_id ~= '' then
    fields[n + 1], fields[n + 2], n = 'request_id', attempt.request_id, n + 2
  end
  if attempt and attempt.reply.http_status then
    fields[n + 1], fields[n + 2], n, bytes = 'body', attempt.body, n + 2, bytes + #attempt.body
    bytes = bytes + #attempt.reply.headers
  end
  local endpoint = task.asked ~= '' and task.asked or origin.endpoint
  -- stylua: ignore
  local entry = redis.call('XADD', keys.results, '*',
    'id', id, 'job', origin.label.job, 'endpoint', endpoint, 'priority', origin.priority, 'status', status,
    'attempts', texts[1], 'credits_total', texts[2], 'credits_unknown', texts[3], 'finished_at', texts[4],
    'payload', payload, unpack(fields, 1, n))
  journal.note_result(tx, entry, RESULT_OVERHEAD_BYTES + bytes * ALLOCATOR_ROUNDING)
  if origin.label.job == '' and id:find(CALL_ID) then
    redis.call('XADD', keys.notices, 'MAXLEN', '~', NOTICES_KEPT, '*', id, entry, 'bytes', numeral(bytes))
  end

  tx.fleet[status] = tx.fleet[status] + 1
  local job = origin.job
  if not job then return end
  jobs.count_result(tx, job, status)
  if task.lost or origin.is_of_a_key then redis.call('HDEL', keys.whereabouts(job.name), task.id) end
  if task.request ~= '' then twins.note_ending(tx, job, task, verdict) end
  if task.held > 0 then allotments.void(tx, task) end
  if task.later ~= 0 then
    reservations.count_later(job, task.later, -1)
    reservations.trim(tx, job)
  end
end

-- Ends a task that waited in `lane`, and frees the credits that were on hand for it.
function ending.finish_waiting(tx, lane, task, verdict, attempt)
  if lane.need ~= 'free' then reservations.release(tx, lane.job, prices.worth(lane.class)) end
  ending.finish(tx, ending.origin_of(tx, lane), task, verdict, attempt)
end

return ending
