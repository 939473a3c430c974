-- Replies to calls that Redis no longer holds.
--#include outcomes

-- Takes a lost call's task out of wherever it waits. Nothing if it has been sent again or has ended.
local function withdraw(name, id)
  local kept = call('HGET', PREFIX .. 'strays:' .. name, id)
  if not kept then return nil end
  local entry, rest = kept:match('^(%S+) (.*)$')
  if entry == 'later' then return undelay(name, rest) end
  local lane = lanes[rest]
  local found = call('XRANGE', lane.key, entry, entry)[1]
  local task = found and unpack_task(found[2][2])
  if not task or task.id ~= id then return nil end
  call('XDEL', lane.key, entry)
  if call('XLEN', lane.key) == 0 then remove_lane(lane) end
  return lane, task, lane.kind ~= 'u'
end

-- The call was given up at `lost_at`. Its reply still completes the task, if that is waiting.
local function conclude_late(sent, item, answer, lost_at)
  rebook(sent, item, answer, lost_at)
  if answer.outcome ~= 'success' then return end
  if answer.charge >= 0 then learn_price(item.lane.class, answer.charge) end
  local lane, task, funded = withdraw(item.lane.job, item.task.id)
  if not lane then return end
  if funded then release(jobs[lane.job], price_of(lane.class)) end
  if answer.charge >= 0 then
    task.confirmed, task.unknown = task.confirmed + answer.charge, max(0, task.unknown - item.price)
  end
  task.attempts = max(task.attempts, item.task.attempts + 1)
  finish_task(lane, task, 'succeeded', nil, nil, answer)
end

-- Redis has no trace of the call, but it was paid for. After a failover the task is still in its
-- lane and will end there. After a wipe it is gone, so this reply is its only result.
local function conclude_stray(sent, item, answer)
  if HANDED_BACK[answer.outcome] then return end
  local lane, task = item.lane, item.task
  local figure, cost = book(sent, item, answer)
  if sent.at < S.born_at and answer.outcome == 'success' then
    task.attempts, task[figure] = task.attempts + 1, task[figure] + cost
    write_result(lane.job, lane.class.endpoint_name, lane.priority, task, 'succeeded', nil, nil, answer)
  end
end
