-- Ends tasks with no job before their turn: those in one page of a lane, or without `lane`, of the delayed ones.
-- Replies with the ids that it `ended`, with those that it leaves `collecting` a ticket, and with the `cursor` of the
-- next page, which is empty at the end.
local ending = require('queue.ending')
local jobs = require('queue.jobs')
local journal = require('frame.journal')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local tickets = require('calls.tickets')
local transition = require('frame.transition')
local units = require('frame.units')
local waiting = require('queue.waiting')
local wire = require('frame.wire')

local TASKS_A_CALL = 200

local VERDICTS = {
  cancelled = ending.CANCELLED,
  expired = ending.verdict('skipped', 'expired', 'The task was not sent within 7 days.'),
}

local REQUEST = {
  lane = wire.optional('string'),
  cursor = 'string', -- in a lane, the first place; '0' is the start of either
  last_place = 'number',
  ids = wire.optional(wire.list('string')), -- only these tasks
  reason = 'string',
}

local function recall_delayed(tx, job, request, finish_if_wanted)
  local found = redis.call('ZSCAN', keys.delayed(job.name), request.cursor, 'COUNT', jobs.group_size(job, TASKS_A_CALL))
  for i = 1, #found[2], 2 do
    local member = found[2][i]
    finish_if_wanted(waiting.task_of(member), function() return (waiting.undelay(tx, job, member)) end)
  end
  return found[1] == '0' and '' or found[1]
end

local function recall_from_lane(tx, job, request, finish_if_wanted)
  local lane, most = lanes.named(tx, request.lane), jobs.group_size(job, TASKS_A_CALL)
  local entries = lanes.between(lane, request.cursor, units.digits(request.last_place), most)
  for _, entry in ipairs(entries) do
    finish_if_wanted(lanes.task_of(entry), function()
      lanes.remove(lane, entry)
      return lane
    end)
  end
  return #entries < most and '' or units.digits(lanes.place_of(entries[most]) + 1)
end

return transition.by_anyone(REQUEST, function(tx, request)
  if journal.is_full(tx) then return { ended = {}, collecting = {}, cursor = request.cursor, is_full = true } end
  local job, wanted, ended, collecting = jobs.named(tx, ''), {}, {}, {}
  for _, id in ipairs(request.ids or {}) do
    wanted[id] = true
  end
  local function finish_if_wanted(task, take_out)
    if request.ids and not wanted[task.id] then return end
    if request.reason == 'cancelled' and tickets.is_kept(job, task) then return table.insert(collecting, task.id) end
    local lane = take_out()
    if not lane then return end
    ending.finish_waiting(tx, lane, task, VERDICTS[request.reason])
    ended[#ended + 1] = task.id
  end
  local recall = request.lane and recall_from_lane or recall_delayed
  local cursor = recall(tx, job, request, finish_if_wanted)
  return { ended = ended, collecting = collecting, cursor = cursor, is_full = false }
end)
