-- Finding the open tasks that allow reuse, by their request.
--
-- Most requests have one such task, which is lone. It has only a note in `asked`, under its request:
--   PLACE GROUP LANE \1 ID
-- When a second comes, the note gets a leading `!` and each of them is listed in `twins`, a set in the order of
-- its members:
--   REQUEST j JOB \1 GROUP ROLE PRIORITY PLACE         its listing; ROLE is a (active) or f (following)
--   REQUEST b PRIORITY LISTING                         also, while it waits behind another's open call
-- The lone task stays as it is in its lane, so its own `listing` is empty even then.
local fleet = require('frame.fleet')
local jobs = require('queue.jobs')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local units = require('frame.units')

local twin_index = {}

local SHARED = '!'

function twin_index.starting_with(prefix, most)
  return redis.call('ZRANGE', keys.twins, '[' .. prefix, '(' .. prefix .. '\255', 'BYLEX', 'LIMIT', 0, most)
end

local function role_prefix(request, job, group, role) return request .. 'j' .. job .. '\1' .. group .. role end

-- A task follows only one of its own group. Sorting a job anew begins a generation, so that no task follows one that
-- has yet to be sorted; and no client's task depends on another client's allowance.
local function group_of(job, task)
  if task.circle == 0 then return units.numeral(job.generation) end
  return units.numeral(job.generation) .. '.' .. units.numeral(task.circle)
end

function twin_index.role_prefix(job, task, role)
  local group = group_of(job, task)
  return role_prefix(task.request, job.name, group, role)
end

function twin_index.job_of(tx, listing) return jobs.named(tx, listing:match('^%x+j([^\1]*)')) end

function twin_index.behind(listing)
  local request, priority = listing:match('^(%x+)j.*[af](%d)%d+$')
  return request .. 'b' .. priority .. listing
end

function twin_index.is_lone(note) return note:sub(1, 1) ~= SHARED end

-- What a note says of its task, if it names one.
local function read(request, note)
  local place, group, lane, id = note:match('^!?(%d+) (%S+) ([^\1]+)\1(.*)$')
  if not place then return nil end
  local priority, job = lane:match('^(%d) %a+ %a+ %S+ %S+ (.*)$')
  local listing = role_prefix(request, job, group, 'a') .. priority .. place
  return { job = job, id = id, listing = listing, where = { lane = lane, entry = place .. '-0' } }
end

-- Notes a task that is to have that place in the lane, unless its request has another. Returns whether it did.
function twin_index.add_lone(lane, task, place)
  local note = string.format('%d ', place) .. group_of(lane.job, task) .. ' ' .. lane.name .. '\1' .. task.id
  return redis.call('HSETNX', keys.asked, task.request, note) == 1
end

-- From now on every task of the request is listed, a lone one too.
function twin_index.share(request)
  local note = redis.call('HGET', keys.asked, request)
  if note and not twin_index.is_lone(note) then return end
  redis.call('HSET', keys.asked, request, SHARED .. (note or ''))
  local lone = note and read(request, note)
  if not lone then return end
  redis.call('ZADD', keys.twins, 0, lone.listing)
  lanes.note_whereabouts(lone.job, lone.listing, lone.where)
end

-- Lists a task whose request is shared.
function twin_index.add(tx, lane, task, role)
  local place = units.digits(fleet.next_place(tx))
  task.listing = twin_index.role_prefix(lane.job, task, role) .. lane.priority .. place
  redis.call('ZADD', keys.twins, 0, task.listing)
end

function twin_index.remove(job, listing)
  redis.call('ZREM', keys.twins, listing, twin_index.behind(listing))
  redis.call('HDEL', keys.whereabouts(job.name), listing)
end

-- Removes the task's listing or its note.
function twin_index.drop(job, task)
  if task.listing ~= '' then
    twin_index.remove(job, task.listing)
    task.listing = ''
    return
  end
  local note = task.request ~= '' and redis.call('HGET', keys.asked, task.request)
  local lone = note and read(task.request, note)
  if not lone or lone.job ~= job.name or lone.id ~= task.id then return end
  if twin_index.is_lone(note) then return redis.call('HDEL', keys.asked, task.request) end
  twin_index.remove(job, lone.listing)
end

-- Removes the note of a shared request that has no task left. One whose answer is on its way keeps it.
function twin_index.tidy(request)
  local note = redis.call('HGET', keys.asked, request)
  if not note or twin_index.is_lone(note) or redis.call('HEXISTS', keys.calling, request) == 1 then return end
  if not twin_index.starting_with(request, 1)[1] then redis.call('HDEL', keys.asked, request) end
end

return twin_index
