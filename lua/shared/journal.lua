-- What SQL has yet to store. A script adds one `journal` entry for everything it did: its
-- attempts and events packed together, and how far the results stream has come.
--#include base

local EVENTS_KEPT = 10000

local attempts, events, journal = {}, {}, {}

-- Trimming cannot pass SQL, so at twice `results.keep` nothing may add results.
local function results_full() return S.written_bytes - S.trimmed_bytes >= 2 * S.keep_bytes end

local function announce(kind, job, words)
  call('XADD', PREFIX .. 'events', 'MAXLEN', '~', EVENTS_KEPT, '*', 'kind', kind, 'job', job, 'text', words)
  events[#events + 1] = struct.pack('>dsss', now, kind, job, words)
end

-- An alert is announced once when it begins and once when it clears.
local function raise_alert(name, job, words)
  if call('HSET', PREFIX .. 'alerts', name, words) == 1 then announce('alert', job, words) end
end

local function clear_alert(name, job)
  local words = call('HGET', PREFIX .. 'alerts', name)
  if words then
    call('HDEL', PREFIX .. 'alerts', name)
    announce('alert', job, 'Cleared: ' .. words)
  end
end

closing[#closing + 1] = function()
  if #attempts == 0 and #events == 0 and not next(journal) then return end
  local packed = table.concat(attempts)
  S.written_bytes = S.written_bytes + #packed
  call('XADD', PREFIX .. 'journal', '*', 'attempts', packed, 'events', table.concat(events),
    'window', journal.window or '', 'results_to', journal.results_to or '',
    'written_bytes', digits(S.written_bytes), 'failed', digits(S.failed))
end
