-- A task as Redis holds it. Its payload and tags are bytes that no script looks into.
--#include base

local TASK = '>ddddHBBsss'

-- `place` orders tasks across lanes. `batch_failures` sends a task singly once it reaches 2.
-- `lost` marks one whose late reply may still come, so that its whereabouts are kept.
local function pack_task(task)
  return struct.pack(TASK, task.place, task.ready_at, task.confirmed, task.unknown, task.attempts,
    task.batch_failures, task.lost, task.id, task.tags, task.payload)
end

-- Fills `task`, or a new table, from the position `at`. Returns it and the position after it.
local function unpack_task(packed, at, task)
  task = task or {
    place = 0, ready_at = 0, confirmed = 0, unknown = 0, attempts = 0, batch_failures = 0, lost = 0, id = '', tags = '', payload = '',
  }
  task.place, task.ready_at, task.confirmed, task.unknown, task.attempts, task.batch_failures, task.lost,
    task.id, task.tags, task.payload, at = struct.unpack(TASK, packed, at)
  return task, at
end

local function next_place()
  S.place = S.place + 1
  return S.place
end
