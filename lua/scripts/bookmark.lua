-- Keeps a leader's place in something, for whichever coordinator leads next.
-- Takes: the bookmark's name and its value (empty: remove it).
--#include fence

local name, value = text(), text()
if value == '' then call('HDEL', PREFIX .. 'bookmarks', name) else call('HSET', PREFIX .. 'bookmarks', name, value) end
return { 'ok' }
