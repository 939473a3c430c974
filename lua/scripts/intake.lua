-- Moves entries from the front of the inbox to their lanes, once the coordinator has checked them.
-- Takes, for each entry: its id, its kind, its job, and
--   task    id, whether the user gave that id, class, priority, tags, payload
--   reject  the same with the endpoint for the class, then why, and whether it counts in its job
--   start   the number of tasks, policy, series, deadline, max_credits (-1: none)
-- Replies: how many entries it took, and what stopped it short:
--   balance (a fresh one is needed) | repriced | full (results wait for SQL) | moved (read the inbox again).
--#include fence
--#include results

local UNADMITTED_KEPT = 7 * DAY
local inbox = PREFIX .. 'inbox'

local front = call('XRANGE', inbox, '-', '+', 'COUNT', 1)[1]
if not front or front[1] ~= ARGV[2] then return { 0, 'moved' } end

local function open_job(name)
  local job = jobs[name]
  if job.state == '' then
    job.state, job.created_at = 'open', now
    call('ZADD', PREFIX .. 'jobs', digits(now), name)
    call('ZADD', PREFIX .. 'timers', digits(now + UNADMITTED_KEPT), name)
  end
  return job
end

local function takes_tasks(job) return job.ending == '' and (job.state == 'open' or job.state == 'refused') end

local function is_repeat(name, id)
  local added = name == '' and call('ZADD', PREFIX .. 'seen', 'NX', numerals[now], id) or call('SADD', PREFIX .. 'ids:' .. name, id)
  if added == 1 then return false end
  jobs[name].duplicates, S.duplicates = jobs[name].duplicates + 1, S.duplicates + 1
  return true
end

-- One table serves every entry.
local arrival = { ready_at = now, confirmed = 0, unknown = 0, attempts = 0, batch_failures = 0, lost = 0 }
local function read_task()
  local named, class, priority
  arrival.id, named, class, priority, arrival.tags, arrival.payload = texts(6)
  arrival.place = next_place()
  return arrival, named == '1', class, priority
end

local function add(lane, task)
  local job = jobs[lane.job]
  job.total, job.open, job.widest = job.total + 1, job.open + 1, max(job.widest, #task.payload + #task.tags)
end

-- A task with no job is planned alone, here.
local function take_loose(lane, task, named)
  if S.repriced ~= S.covered then return 'repriced' end
  if S.metered == 1 and S.balance_at == 0 then return 'balance' end
  local job, price, free = jobs[''], price_of(lane.class), available()
  local floor = lane.priority >= '2' and S.low_water or 0
  local fits = price == 0 or price <= free - floor
  if not fits and not balance_is_fresh() then return 'balance' end
  if not fits and results_full() then return 'full' end
  if named and is_repeat('', task.id) then return nil end
  add(lane, task)
  S.open = S.open + 1
  if fits then
    job.pot, S.reserved = job.pot + price, S.reserved + price
    return enqueue(lane, task)
  end
  finish_task(lane, task, 'skipped', 'budget', 'It costs ' .. credits[price] .. ' credits and ' .. credits[max(0, free)] ..
    ' were available' .. (floor > 0 and ', with a low-water mark of ' .. credits[floor] or '') .. '.')
end

local steps = {}

function steps.task(name)
  local task, named, class, priority = read_task()
  local lane = lanes[priority .. 'n ' .. class .. ' ' .. name]
  if name == '' then return take_loose(lane, task, named) end
  local job = open_job(name)
  if takes_tasks(job) then
    if named and is_repeat(name, task.id) then return nil end
    add(lane, task)
    S.unadmitted = S.unadmitted + 1
    return enqueue(lane, task)
  end
  if results_full() then return 'full' end
  if call('SISMEMBER', PREFIX .. 'ids:' .. name, task.id) == 1 then
    is_repeat(name, task.id)
  else
    write_result(name, lane.class.endpoint_name, priority, task, 'rejected', 'job_closed',
      'Job ' .. name .. ' has already been started or has ended, so it takes no more tasks.')
  end
end

function steps.reject(name)
  local task, named, endpoint, priority = read_task()
  local why, counts = text(), flag()
  if results_full() then return 'full' end
  local job = counts and (name == '' and jobs[''] or open_job(name))
  if job and (name == '' or takes_tasks(job)) then
    if named and is_repeat(name, task.id) then return nil end
    job.total, job.rejected = job.total + 1, job.rejected + 1
  end
  write_result(name, endpoint, priority, task, 'rejected', 'invalid', why)
end

function steps.start(name, entry)
  local count, policy, series, deadline, max_credits = number(), text(), text(), number(), number()
  local job = open_job(name)
  job.start_entry = entry
  if not takes_tasks(job) then
    if job.state ~= 'starting' then job.decided_entry = entry end
    return nil
  end
  job.policy, job.series, job.deadline = policy, series, deadline
  job.capped, job.max_credits = max_credits >= 0 and 1 or 0, max(0, max_credits)
  call('ZADD', PREFIX .. 'timers', digits(min(job.created_at + UNADMITTED_KEPT, deadline > 0 and deadline or math.huge)), name)
  if count ~= job.total then
    refuse(name, 'count', string.format('Job %s was refused: its start entry says %d tasks, and %d distinct ones have arrived.', name, count, job.total))
  elseif policy == 'strict' and job.rejected > 0 then
    refuse(name, 'malformed', string.format('Job %s was refused: it is strict, and %d of its tasks are malformed.', name, job.rejected))
  else
    job.state = 'starting'
    call('ZADD', PREFIX .. 'starting', digits(next_place()), name)
  end
end

local taken, last, stop = 0, nil, nil
while more_arguments() and not stop do
  local entry, kind, name = texts(3)
  stop = steps[kind](name, entry)
  if not stop then taken, last = taken + 1, entry end
end
if last then
  call('XTRIM', inbox, 'MINID', last)
  call('XDEL', inbox, last)
end
return commit({ taken, stop or '' })
