-- A task as Redis holds it. Its payload and tags are bytes that no script looks into.
--#include base

local TASK = '>ddddHBBsss'

-- `place` orders tasks across lanes. `batch_failures` sends a task singly once it reaches 2.
-- `lost` marks one whose late reply may still come, so that its whereabouts are kept.
local function pack_task(task)
  return struct.pack(TASK, task.place, task.ready_at, task.confirmed, task.unknown, task.attempts,
    task.batch_failures, task.lost, task.id, task.tags, task.payload)
end

local function unpack_task(packed, at)
  local place, ready_at, confirmed, unknown, attempts, batch_failures, lost, id, tags, payload, after =
    struct.unpack(TASK, packed, at)
  return {
    place = place, ready_at = ready_at, confirmed = confirmed, unknown = unknown, attempts = attempts,
    batch_failures = batch_failures, lost = lost, id = id, tags = tags, payload = payload,
  }, after
end

local function next_place()
  S.place = S.place + 1
  return S.place
end
