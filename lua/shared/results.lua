-- The one place where a task gets its result.
--#include lanes

-- What an entry takes in Redis besides its payload, tags, body and detail.
local RESULT_OVERHEAD_BYTES = 256
-- Redis's allocator rounds a size up by as much as a quarter, and `results.keep` bounds real memory.
local ALLOCATOR_ROUNDING = 1.25

-- RFC 3339 in UTC. Counts in 400-year eras from 1 March of year 0, so that leap days come last.
local stamps = memo(function(time)
  local floor = math.floor
  local days, ms = floor(time / DAY) + 719468, floor(time % DAY / 1000)
  local of_era = days % 146097
  local year = floor((of_era - floor(of_era / 1460) + floor(of_era / 36524) - floor(of_era / 146096)) / 365)
  local of_year = of_era - (365 * year + floor(year / 4) - floor(year / 100))
  local month = floor((5 * of_year + 2) / 153)
  return string.format('%04d-%02d-%02dT%02d:%02d:%02d.%03dZ',
    floor(days / 146097) * 400 + year + floor(month / 10), (month + 2) % 12 + 1,
    of_year - floor((153 * month + 2) / 5) + 1,
    floor(ms / 3600000), floor(ms / 60000) % 60, floor(ms / 1000) % 60, ms % 1000)
end)

local RESULTS, numerals, optional_fields = PREFIX .. 'results', memo(digits), {}
local NO_ANSWER = { http = 0, charge = -1, request_id = '', body = '' }

-- `answer` is the last attempt's, where the task ends on one.
local function write_result(name, endpoint, priority, task, status, reason, detail, answer)
  answer = answer or NO_ANSWER
  local label = labels[name]
  local fields, n = optional_fields, 0
  if reason then fields[n + 1], fields[n + 2], fields[n + 3], fields[n + 4], n = 'reason', reason, 'detail', detail, n + 4 end
  if task.tags ~= '' then fields[n + 1], fields[n + 2], n = 'tags', task.tags, n + 2 end
  if label.replay then fields[n + 1], fields[n + 2], n = 'replay', label.replay, n + 2 end
  if answer.charge >= 0 then fields[n + 1], fields[n + 2], n = 'credits_charged', credits[answer.charge], n + 2 end
  if answer.request_id ~= '' then fields[n + 1], fields[n + 2], n = 'request_id', answer.request_id, n + 2 end
  if answer.http > 0 then
    fields[n + 1], fields[n + 2], fields[n + 3], fields[n + 4], n = 'http_status', numerals[answer.http], 'body', answer.body, n + 4
  end
  journal.results_to = call('XADD', RESULTS, '*',
    'id', task.id, 'job', label.job, 'endpoint', endpoint, 'priority', priority, 'status', status,
    'attempts', numerals[task.attempts], 'credits_total', credits[task.confirmed],
    'credits_unknown', credits[task.unknown], 'finished_at', stamps[now], 'payload', task.payload, unpack(fields, 1, n))
  local bytes = (#task.id + #task.payload + #task.tags + #answer.body + (reason and #detail or 0)) * ALLOCATOR_ROUNDING
  S.written_bytes = S.written_bytes + RESULT_OVERHEAD_BYTES + bytes - bytes % 1
  S[status] = S[status] + 1
end

local function count_finished(name, status, count)
  local job = jobs[name]
  job[status], job.open, winding_up[name] = job[status] + count, job.open - count, true
  if is_admitted(name) then S.open = S.open - count else S.unadmitted = S.unadmitted - count end
end

local function forget_stray(name, task) call('HDEL', PREFIX .. 'strays:' .. name, task.id) end

-- Ends a task that was open in its job. The caller has taken it out of wherever it waited.
local function finish_task(lane, task, status, reason, detail, answer)
  write_result(lane.job, lane.class.endpoint_name, lane.priority, task, status, reason, detail, answer)
  count_finished(lane.job, status, 1)
  if task.lost == 1 then forget_stray(lane.job, task) end
end

local ENDINGS = {
  cancelled = { 'cancelled', 'cancelled', 'The job was cancelled.' },
  deadline = { 'skipped', 'deadline', 'The job passed its deadline before this task was sent.' },
  expired = { 'skipped', 'expired', 'The job was not admitted within 7 days.' },
}

local function finish_with_job(lane, task) finish_task(lane, task, unpack(ENDINGS[jobs[lane.job].ending])) end
