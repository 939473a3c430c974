-- Publishes the config's limits to the workers.
-- Takes: the ceiling in credits a second, then pairs of a state field and its number.
--#include fence
--#include bell
--#include bucket
--#include liveness

local ceiling, key, lease_before = text(), PREFIX .. 'rate', S.lease
local rate = tonumber(call('GET', key))
if rate then refill() else S.request_share = 1 end
if not rate or rate > tonumber(ceiling) then call('SET', key, ceiling) end
while more_arguments() do
  local field = text()
  S[field] = number()
end
note_lease(lease_before)
wake()
return commit()
