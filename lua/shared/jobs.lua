-- A job goes open -> starting -> running -> finished, or from starting to refused and back.
-- Tasks with no job share the job named '', which is always running.
--#include budget
--#include journal

local FINISHED_JOBS_LISTED = 200
-- A finished job remembers its tasks' ids this long, to drop a producer's late repeats.
local IDS_KEPT = DAY
local NAME_KEPT_SECONDS = 30 * 86400

local jobs = memo(function(name) return record(PREFIX .. 'job:' .. name) end)

local function is_admitted(name) return name == '' or jobs[name].state == 'running' end

local function may_send(name)
  local job = jobs[name]
  if name == '' then return true end
  return job.state == 'running' and job.ending == '' and job.held == 0 and (job.deadline == 0 or now < job.deadline)
end

-- A replay runs as the job `NAME~replay-N`, and its results and charges carry NAME.
local labels = memo(function(name)
  local original, round = name:match('^(.*)~replay%-(%d+)$')
  return { job = original or name, replay = round }
end)

local function decide(job, verdict, words)
  job.verdict, job.verdict_text, job.decided_entry = verdict, words, job.start_entry
end

local function refuse(name, verdict, words)
  jobs[name].state = 'refused'
  decide(jobs[name], verdict, words)
  announce('job_refused', name, words)
  raise_alert('job ' .. name, name, words)
end

local function finish_job(name, job)
  job.state, job.finished_at = 'finished', now
  call('ZREM', PREFIX .. 'jobs', name)
  call('ZADD', PREFIX .. 'finished', digits(now), name)
  call('ZREMRANGEBYRANK', PREFIX .. 'finished', 0, -FINISHED_JOBS_LISTED - 1)
  call('ZADD', PREFIX .. 'timers', digits(now + IDS_KEPT), name)
  call('HSET', PREFIX .. 'job:' .. name, 'state', 'finished')
  call('EXPIRE', PREFIX .. 'job:' .. name, NAME_KEPT_SECONDS)
  clear_alert('job ' .. name, name)
  announce('job_finished', name, string.format(
    'Job %s finished: %d succeeded, %d failed, %d skipped, %d rejected, %d cancelled; %s credits confirmed, %s unknown.',
    name, job.succeeded, job.failed, job.skipped, job.rejected, job.cancelled,
    credits[job.confirmed], credits[job.unknown]))
end

-- Jobs that may have just lost their last open task.
local winding_up = {}

closing[#closing + 1] = function()
  for name in pairs(winding_up) do
    local job = jobs[name]
    if job.open == 0 and job.state ~= 'finished' and (is_admitted(name) or job.ending ~= '') then
      release_all(job)
      job.short_since, job.widest = 0, 0
      call('SREM', PREFIX .. 'short', name)
      clear_alert('short ' .. name, name)
      if name ~= '' then finish_job(name, job) end
    end
  end
end

-- Stops a job sending. `sweep` then gives its unsent tasks their results, a bounded number at a time.
local function end_job(name, ending)
  local job = jobs[name]
  if job.state == 'starting' then
    job.state = 'refused'
    decide(job, 'ended', 'Job ' .. name .. ' ended before it was admitted (' .. ending .. ').')
  end
  job.ending, winding_up[name] = ending, true
  release_all(job)
  call('SADD', PREFIX .. 'sweeping', name)
end
