-- Where tasks wait. A lane is a stream of one job's tasks of one priority and one price class,
-- named `<priority><kind> <class> <job>`. The kinds are
--   n  in their turn            r  going again, ahead of the backlog
--   s  out of a failed batch    u  retries for which no credits are reserved yet
-- `lanes:JOB` lists a job's lanes, each with the number of tasks to skip from its tail. A lane
-- that may be claimed from is also in `heads:P JOB`, and its job in `turns:P`.
-- A retry sits out its delay in `later:JOB`, and `due` says when each job next has one.
--#include bell
--#include jobs
--#include prices
--#include tasks

local DELAYED = '>ds'

local lanes = memo(function(name)
  local priority, kind, class, job = name:match('^(%d)(%a) (%S+) (.*)$')
  return {
    name = name, priority = priority, kind = kind, class_name = class, class = classes[class], job = job,
    key = PREFIX .. 'lane:' .. name,
  }
end)

local function sibling(lane, kind) return lanes[lane.priority .. kind .. lane.name:sub(3)] end

local function heads_key(priority, job) return PREFIX .. 'heads:' .. priority .. ' ' .. job end

-- The lanes, of any job, whose tasks may share a batch with this one's.
local function channel_key(lane)
  return PREFIX .. 'channel:' .. (lane.priority == '0' and 'urgent' or 'plain') .. lane.kind .. ' ' .. lane.class.endpoint_name
end

local function next_turn()
  S.turn = S.turn + 1
  return digits(S.turn)
end

local function activate(lane)
  if lane.kind == 'u' or not may_send(lane.job) then return end
  if call('ZADD', heads_key(lane.priority, lane.job), 'NX', 0, lane.name) == 1 then
    call('ZADD', channel_key(lane), lane.priority, lane.name)
  end
  call('ZADD', PREFIX .. 'turns:' .. lane.priority, 'NX', next_turn(), lane.job)
  wake()
end

-- Takes a lane out of its job's turn. It still lends tasks to other lanes' batches.
local function deactivate(lane)
  local heads = heads_key(lane.priority, lane.job)
  call('ZREM', heads, lane.name)
  if call('EXISTS', heads) == 0 then call('ZREM', PREFIX .. 'turns:' .. lane.priority, lane.job) end
end

local function remove_lane(lane)
  deactivate(lane)
  call('UNLINK', lane.key)
  call('HDEL', PREFIX .. 'lanes:' .. lane.job, lane.name)
  call('ZREM', channel_key(lane), lane.name)
  call('SREM', PREFIX .. 'parked:' .. lane.class.endpoint_name, lane.name)
  lane.listed = false
end

-- Calls `visit(lane, tasks to skip)` for each of a job's lanes.
local function each_lane(job, visit)
  local listed = call('HGETALL', PREFIX .. 'lanes:' .. job)
  for i = 1, #listed, 2 do visit(lanes[listed[i]], tonumber(listed[i + 1])) end
end

local function enqueue(lane, task)
  if task.batch_failures >= 2 and lane.kind ~= 'u' then lane = sibling(lane, 's') end
  local entry = call('XADD', lane.key, '*', 't', pack_task(task))
  if task.lost == 1 then call('HSET', PREFIX .. 'strays:' .. lane.job, task.id, entry .. ' ' .. lane.name) end
  if not lane.listed then
    lane.listed = true
    call('HSETNX', PREFIX .. 'lanes:' .. lane.job, lane.name, 0)
    if lane.kind == 'u' then mark_short(lane.job, jobs[lane.job]) else activate(lane) end
  end
end

-- `held` is what the job's pot holds for the task meanwhile; -1 if it has no reservation.
local function delay(lane, task, held, due)
  local job, member = jobs[lane.job], struct.pack(DELAYED, held, lane.name) .. pack_task(task)
  job.later_held = job.later_held + max(0, held)
  call('ZADD', PREFIX .. 'later:' .. lane.job, digits(due), member)
  call('ZADD', PREFIX .. 'due', 'LT', digits(due), lane.job)
  if task.lost == 1 then call('HSET', PREFIX .. 'strays:' .. lane.job, task.id, 'later ' .. member) end
  wake(due)
end

-- Takes a member out of `later:JOB`. Returns its lane, its task and whether it had a reservation.
local function undelay(name, member)
  if call('ZREM', PREFIX .. 'later:' .. name, member) == 0 then return nil end
  local held, lane, at = struct.unpack(DELAYED, member)
  jobs[name].later_held = jobs[name].later_held - max(0, held)
  return lanes[lane], (unpack_task(member, at)), held >= 0
end

-- How many of a job's tasks one script may handle: `most`, or fewer if they are large.
local function group_size(job, most) return max(1, min(most, math.floor(2 ^ 20 / max(1, job.widest)))) end
