-- Twins are tasks that allow reuse and are the same request. One call serves them all.
--
-- Of a job's twins only the most urgent is active and holds credits. `calling` has the requests whose call is
-- open, or whose answer is on its way to SQL. From there the coordinator hands it to the twins that are left.
local fleet = require('frame.fleet')
local jobs = require('queue.jobs')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local prices = require('money.prices')
local reservations = require('money.reservations')
local tasks = require('queue.tasks')
local twin_index = require('reuse.twin_index')
local units = require('frame.units')
local waiting = require('queue.waiting')

local twins = {}

-- Twins that wait behind no call go on a few at a time, since the jobs of the first may be unable to send.
local WOKEN_AT_ONCE, WOKEN_EVERY = 4, units.SECOND
-- Listing a task is several times the work of taking in a lone one.
local LISTED_A_CALL = 128
local EMPTY_KEPT_SECONDS = 3600

local function follow(tx, lane, task)
  twin_index.add(tx, lane, task, 'f')
  waiting.push(tx, lanes.aside(tx, lane, 'following'), task)
end

-- Takes a listed task off the list, and out of its lane or its delay. Returns those unless it is in neither.
local function withdraw(tx, listing)
  local job = twin_index.job_of(tx, listing)
  local lane, task = waiting.withdraw(tx, job, listing)
  if not lane then return nil end
  twin_index.remove(job, listing)
  task.listing = ''
  if lane.need ~= 'free' then reservations.release(tx, job, prices.worth(lane.class)) end
  return lane, task
end

-- Whether the job has an active twin at least as urgent. One that is less urgent follows from now on.
local function has_one_to_follow(tx, lane, task)
  local prefix = twin_index.role_prefix(lane.job, task, 'a')
  local active = lane.job.name ~= '' and twin_index.starting_with(prefix, 1)[1]
  if not active then return false end
  if tonumber(active:sub(#prefix + 1, #prefix + 1)) <= lane.priority then return true end
  local its_lane, other = withdraw(tx, active)
  if its_lane then follow(tx, its_lane, other) end
  return not its_lane
end

-- Has a packed task wait to be served. It has no `request`, since it is nobody's twin.
function twins.enter_answered(tx, lane, packed)
  local mine = tx.own[twins]
  if not mine[lane] then mine[lane] = lanes.aside(tx, lane, 'answered') end
  lane.job.has_askers = true
  lanes.push(tx, mine[lane], packed)
end

function twins.has_listed_enough(tx) return tx.own[twins].listed == LISTED_A_CALL end

local function enter_shared(tx, lane, task)
  tx.own[twins].listed = (tx.own[twins].listed or 0) + 1
  twin_index.share(task.request)
  if has_one_to_follow(tx, lane, task) then
    follow(tx, lane, task)
    return false
  end
  twin_index.add(tx, lane, task, 'a')
  waiting.push(tx, lane, task)
  return true
end

-- Puts a packed task that allows reuse, and has made no call, in `lane` or among those that follow.
-- Returns whether it needs credits of its own.
function twins.enter_new(tx, lane, packed)
  local task, place = tasks.unpack(packed), fleet.next_place(tx)
  lane.job.has_askers = true
  if not twin_index.add_lone(lane, task, place) then return enter_shared(tx, lane, task) end
  lanes.push(tx, lane, packed, place)
  return true
end

-- Puts a task that is in no lane where it is to wait. `lane` is any of its job, priority and class.
-- Returns whether it needs credits of its own.
function twins.enter(tx, lane, task, is_stored)
  if is_stored then
    task.request, lane.job.has_askers = '', true
    waiting.push(tx, lanes.aside(tx, lane, 'answered'), task)
    return false
  end
  local is_untried = task.failure == '' and task.attempts == 0
  lane = is_untried and lanes.for_untried(tx, lane.priority, lane.class.name, lane.job.name, lane.party, task)
    or lanes.for_again(tx, lane, task)
  if task.request ~= '' then
    if is_untried then return twins.enter_new(tx, lane, tasks.pack(task)) end
    return enter_shared(tx, lane, task)
  end
  waiting.push(tx, lane, task)
  return true
end

-- For a task that has been taken out of its lane, and is to enter anew.
function twins.leave(job, task)
  if task.request == '' then return end
  twin_index.drop(job, task)
  twin_index.tidy(task.request)
end

local function caller(job, task) return job.name .. '\1' .. task.id end

-- Whatever it had before, it now has a listing of its own, by which it is found outside its first lane.
local function list_anew(tx, lane, task)
  twin_index.drop(lane.job, task)
  twin_index.share(task.request)
  twin_index.add(tx, lane, task, 'a')
end

-- Lets the tasks of all these entries make their calls, if no task has a twin. Returns whether it did.
function twins.let_all_call(lane, entries)
  if redis.call('EXISTS', keys.twins) == 1 then return false end
  local fields, count = {}, 0
  for i = 1, #entries do
    local task = lanes.task_of(entries[i])
    if task.request ~= '' then
      fields[count + 1], fields[count + 2], count = task.request, caller(lane.job, task), count + 2
    end
  end
  if count > 0 then redis.call('HSET', keys.calling, unpack(fields)) end
  return true
end

-- Whether the task, whose turn has come, may make its call. If a twin's is open, it waits behind that.
function twins.may_call(tx, lane, task)
  if task.request == '' or task.ticket ~= '' then return true end
  if redis.call('HSETNX', keys.calling, task.request, caller(lane.job, task)) == 1 then return true end
  list_anew(tx, lane, task)
  redis.call('ZADD', keys.twins, 0, twin_index.behind(task.listing))
  waiting.push(tx, lanes.behind(tx, lane), task)
  return false
end

-- A late reply has brought the task its ticket, so its twins wait for that unless one has a call open.
function twins.note_late_ticket(tx, lane, task)
  if task.request == '' then return end
  list_anew(tx, lane, task)
  redis.call('HSETNX', keys.calling, task.request, caller(lane.job, task))
end

-- Unless the request has a call open. `unattended` says when to come back for the others.
function twins.wake_behind(tx, request)
  local first = twin_index.starting_with(request .. 'b', WOKEN_AT_ONCE)
  if #first == 0 or redis.call('HEXISTS', keys.calling, request) == 1 then return end
  if #first == WOKEN_AT_ONCE then redis.call('ZADD', keys.unattended, units.digits(tx.now + WOKEN_EVERY), request) end
  for _, behind in ipairs(first) do
    local listing = behind:sub(#request + 3)
    local lane, task = waiting.withdraw(tx, twin_index.job_of(tx, listing), listing)
    redis.call('ZREM', keys.twins, behind)
    if lane then waiting.push(tx, lanes.for_again(tx, lane, task), task) end
  end
end

-- For a task that leaves its lane to wait for its allowance. A twin that waits behind takes its turn.
function twins.note_move(tx, lane, task)
  if task.request == '' then return end
  list_anew(tx, lane, task)
  twins.wake_behind(tx, task.request)
end

-- The task's call has brought no answer, so another twin may try.
function twins.note_failed_call(tx, lane, task)
  if task.request == '' then return end
  list_anew(tx, lane, task)
  if redis.call('HGET', keys.calling, task.request) ~= caller(lane.job, task) then return end
  redis.call('HDEL', keys.calling, task.request)
  twins.wake_behind(tx, task.request)
end

-- No twin is to wait for the tickets of a job that is set aside. Goes through a page of `calling`, and returns the
-- cursor of the next. The cursor '0' is both the start and the end.
function twins.stop_waiting_for(tx, job, cursor)
  local scanned, prefix = redis.call('HSCAN', keys.calling, cursor, 'COUNT', LISTED_A_CALL), job.name .. '\1'
  for i = 1, #scanned[2], 2 do
    local request = scanned[2][i]
    if scanned[2][i + 1]:sub(1, #prefix) == prefix then
      redis.call('HDEL', keys.calling, request)
      twins.wake_behind(tx, request)
    end
  end
  return scanned[1]
end

-- Twins share their looks at an empty page. Returns whether one has just seen it so.
function twins.note_empty_page(task)
  return task.request ~= '' and not redis.call('SET', keys.seen_empty(task.request), 1, 'NX', 'EX', EMPTY_KEPT_SECONDS)
end

function twins.forget_empty_page(task)
  if task.request ~= '' then redis.call('DEL', keys.seen_empty(task.request)) end
end

-- If a task has ended without an answer, the twins that follow it end as it did, and one that waits behind takes
-- its turn. What is left of one that has succeeded goes when its answer is noted.
function twins.note_ending(tx, job, task, verdict)
  if verdict.status == 'succeeded' then return end
  local request, is_follower = task.request, task.listing:find('f%d+$')
  if task.ticket ~= '' and redis.call('HGET', keys.calling, request) == caller(job, task) then
    redis.call('HDEL', keys.calling, request)
  end
  twins.leave(job, task)
  local followers = twin_index.role_prefix(job, task, 'f')
  if job.ending == '' and not is_follower and twin_index.starting_with(followers, 1)[1] then
    redis.call('HSET', keys.shared(job.name), followers, cmsgpack.pack(verdict))
    redis.call('SADD', keys.sweeping, job.name)
  end
  twins.wake_behind(tx, request)
end

-- Takes out up to `most` followers whose active twin has ended without an answer. Returns a list of their lanes,
-- tasks and verdicts.
function twins.take_bereft(tx, job, most)
  local taken, shared = {}, redis.call('HRANDFIELD', keys.shared(job.name), most, 'WITHVALUES')
  for i = 1, #shared, 2 do
    local wanted = most - #taken
    local followers = wanted > 0 and twin_index.starting_with(shared[i], wanted) or {}
    for _, listing in ipairs(followers) do
      local lane, task = withdraw(tx, listing)
      if lane then
        twin_index.tidy(task.request)
        task.request = ''
        taken[#taken + 1] = { lane = lane, task = task, verdict = cmsgpack.unpack(shared[i + 1]) }
      else
        -- A late reply has ended it.
        twin_index.remove(job, listing)
      end
    end
    if #followers < wanted then redis.call('HDEL', keys.shared(job.name), shared[i]) end
  end
  return taken
end

-- Moves up to `most` of the request's twins, or fewer large ones, to where the coordinator serves them.
-- Returns how much of `most` that took. Unless it is all of it, no twin is left.
local function hand_over(tx, request, most)
  local used = 0
  twin_index.share(request)
  for _, listing in ipairs(twin_index.starting_with(request .. 'j', most)) do
    local job, lane, task = twin_index.job_of(tx, listing), withdraw(tx, listing)
    if lane then
      twins.enter(tx, lane, task, true)
    else
      twin_index.remove(job, listing)
    end
    used = used + math.ceil(most / jobs.group_size(job, most))
    if used >= most then return most end
  end
  return used
end

-- SQL has an answer to each of the requests. Returns how many of them are done with after moving `most` tasks.
function twins.note_answers(tx, requests, most)
  local callers, done = redis.call('HMGET', keys.calling, unpack(requests)), 0
  local are_all_lone = redis.call('EXISTS', keys.twins) == 0
  for i = 1, #requests do
    -- A lone task that has made the call leaves nobody to hand the answer to.
    local note = not (callers[i] and are_all_lone) and redis.call('HGET', keys.asked, requests[i])
    if note and not (callers[i] and twin_index.is_lone(note)) then most = most - hand_over(tx, requests[i], most) end
    if most == 0 then break end
    done = i
  end
  if done > 0 then
    redis.call('HDEL', keys.asked, unpack(requests, 1, done))
    redis.call('HDEL', keys.calling, unpack(requests, 1, done))
  end
  return done
end

return twins
