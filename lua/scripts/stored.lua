-- Notes how far SQL has come, and drops the journal up to there. Each step leaves a mark in
-- `marks`, of a results id and the bytes written up to it, for `trim`.
-- Takes: the last journal id stored, the last results id, S.written_bytes and S.failed as of that
-- entry, and the dead letters in SQL.
--#include fence

local MARKS_A_KEEP = 64

local entry, results_to, bytes, failed, dead = text(), text(), number(), number(), number()
if bytes < S.stored_bytes then return { 'ok' } end
call('XTRIM', PREFIX .. 'journal', 'MINID', entry)
call('XDEL', PREFIX .. 'journal', entry)

local marks = PREFIX .. 'marks'
local before_last = call('LINDEX', marks, -2)
local from = before_last and tonumber(before_last:match('^%d+')) or S.trimmed_bytes
if bytes - from < min(2 ^ 20, S.keep_bytes / MARKS_A_KEEP) then call('RPOP', marks) end
call('RPUSH', marks, digits(bytes) .. ' ' .. results_to)
S.stored_bytes, S.results_stored, S.failed_stored, S.dead_stored = bytes, results_to, failed, dead
return commit()
