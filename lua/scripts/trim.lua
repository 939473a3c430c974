-- Trims the results stream by one mark, and never past SQL. It waits for a user's consumer group
-- until the stream is close to the size at which the fleet would pause.
-- Replies: whether to call again.
--#include fence
--#include bell
--#include journal

local PATIENCE = 1.875

local results, size = PREFIX .. 'results', S.written_bytes - S.trimmed_bytes
local mark = size > S.keep_bytes and call('LINDEX', PREFIX .. 'marks', 0)
if not mark then return 0 end
local bytes, id = mark:match('^(%d+) (.*)$')

local function is_before(a, b)
  local a_ms, a_seq = a:match('(%d+)-(%d+)')
  local b_ms, b_seq = b:match('(%d+)-(%d+)')
  return tonumber(a_ms) < tonumber(b_ms) or (a_ms == b_ms and tonumber(a_seq) < tonumber(b_seq))
end

local lagging
for _, flat in ipairs(call('EXISTS', results) == 1 and call('XINFO', 'GROUPS', results) or {}) do
  local group = {}
  for i = 1, #flat, 2 do group[flat[i]] = flat[i + 1] end
  local pending = group.pending > 0 and call('XPENDING', results, group.name, '-', '+', 1)[1][1]
  if is_before(group['last-delivered-id'], id) or (pending and not is_before(id, pending)) then lagging = group.name end
end
if not lagging then
  clear_alert('consumer', '')
elseif size < PATIENCE * S.keep_bytes then
  return 0
else
  raise_alert('consumer', '', 'Consumer group ' .. lagging:gsub('[^%w%p ]', '?') .. ' is too far behind, so results it has not read ' ..
    'are being trimmed from Redis. `creditfleet results` still has them.')
end

if results_full() then wake() end
call('XTRIM', results, 'MINID', id)
if id ~= '0-0' then call('XDEL', results, id) end
call('LPOP', PREFIX .. 'marks')
S.trimmed_bytes = tonumber(bytes)
return commit(1)
