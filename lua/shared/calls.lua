-- An open call, as `held:WORKER` keeps it under its number and as the worker receives it:
-- a header, then for each task its price, its lane and the task itself.
--#include lanes

local CALL, ITEM = '>dBHs', '>ds'

local function unpack_call(worker, call_number, packed)
  local at, batched, count, _, position = struct.unpack(CALL, packed)
  local sent = { at = at, batched = batched == 1, latency = 0, cost = 0 }
  local name = worker .. '/' .. call_number
  for i = 1, count do
    local price, lane, task_at = struct.unpack(ITEM, packed, position)
    sent[i] = { price = price, lane = lanes[lane], task_at = task_at, name = count == 1 and name or name .. '/' .. i }
    sent[i].task, position = unpack_task(packed, task_at)
    sent.cost = sent.cost + price
  end
  return sent
end
