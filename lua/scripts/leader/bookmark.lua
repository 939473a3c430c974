-- Keeps a leader's place in something, for whichever coordinator leads next. The empty value removes it.
local keys = require('frame.keys')
local transition = require('frame.transition')

return transition.by_leader({ name = 'string', value = 'string' }, function(_, request)
  if request.value == '' then
    redis.call('HDEL', keys.bookmarks, request.name)
  else
    redis.call('HSET', keys.bookmarks, request.name, request.value)
  end
end)
