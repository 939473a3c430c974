-- Publishes the config's limits to the workers.
-- Takes: the ceiling in credits a second, then pairs of a state field and its number.
--#include fence
--#include bell
--#include bucket

local ceiling, key = text(), PREFIX .. 'rate'
local rate = tonumber(call('GET', key))
if rate then refill() else S.request_share = 1 end
if not rate or rate > tonumber(ceiling) then call('SET', key, ceiling) end
while more_arguments() do
  local field = text()
  S[field] = number()
end
wake()
return commit()
