-- Trims the results stream by one mark, and never past SQL. It waits for a user's consumer group until the
-- stream is close to the size at which the fleet would pause.
local alerts = require('frame.alerts')
local fleet = require('frame.fleet')
local idle_workers = require('pace.idle_workers')
local journal = require('frame.journal')
local keys = require('frame.keys')
local transition = require('frame.transition')

local SHARE_OF_KEEP_FOR_CONSUMERS = 1.875

local function is_before(a, b)
  local a_ms, a_seq = a:match('(%d+)-(%d+)')
  local b_ms, b_seq = b:match('(%d+)-(%d+)')
  return tonumber(a_ms) < tonumber(b_ms) or (a_ms == b_ms and tonumber(a_seq) < tonumber(b_seq))
end

-- The name of a consumer group that has not acknowledged everything up to that id, if there is one.
local function group_behind(id)
  if redis.call('EXISTS', keys.results) == 0 then return nil end
  for _, flat in ipairs(redis.call('XINFO', 'GROUPS', keys.results)) do
    local group = {}
    for i = 1, #flat, 2 do
      group[flat[i]] = flat[i + 1]
    end
    local pending = group.pending > 0 and redis.call('XPENDING', keys.results, group.name, '-', '+', 1)[1][1]
    if is_before(group['last-delivered-id'], id) or (pending and not is_before(id, pending)) then return group.name end
  end
end

return transition.by_leader({}, function(tx)
  local output, keep = journal.output(tx), fleet.settings(tx).keep_bytes
  local size = output.written_bytes - output.trimmed_bytes
  local mark = size > keep and redis.call('LINDEX', keys.marks, 0)
  if not mark then return { again = false } end
  local bytes, id = mark:match('^(%d+) (.*)$')

  local behind = group_behind(id)
  if not behind then
    alerts.clear(tx, 'consumer')
  elseif size < SHARE_OF_KEEP_FOR_CONSUMERS * keep then
    return { again = false }
  else
    local text = 'Consumer group %s is too far behind, so results it has not read are being trimmed from Redis. '
    text = text:format((behind:gsub('[^%w%p ]', '?'))) .. '`creditfleet results` still has them.'
    alerts.raise(tx, 'consumer', '', text)
  end

  if journal.is_full(tx) then idle_workers.wake_by(tx) end
  redis.call('XTRIM', keys.results, 'MINID', id)
  if id ~= '0-0' then redis.call('XDEL', keys.results, id) end
  redis.call('LPOP', keys.marks)
  output.trimmed_bytes = tonumber(bytes)
  return { again = true }
end)
