-- Grants a worker its next calls.
-- Takes: worker, the claim's serial number, the number for its first call, the most calls it wants.
-- Replies: what to do next, microseconds, packed calls. Next is
--   wait  claim again after that long    idle  wait for the bell    full  wait for an own reply
-- A repeated serial gets the same calls again.
--#include claims

local worker = text()
if S.restored == 0 then return { 'idle', 0, {} } end
return commit(claim(worker, record(PREFIX .. 'worker:' .. worker), number(), number(), number()))
