-- Replaces the calendar, and forgets the spending of periods before it.
-- Takes: pairs of a day and its start, oldest first.
--#include fence

local days, oldest = PREFIX .. 'days', ARGV[2]
call('DEL', days)
while more_arguments() do
  local day = text()
  call('ZADD', days, text(), day)
end
for _, period in ipairs(call('HKEYS', PREFIX .. 'spent')) do
  if period < oldest:sub(1, #period) then call('HDEL', PREFIX .. 'spent', period) end
end
return commit()
