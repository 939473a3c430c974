-- Pauses the fleet for an empty account, or resumes it.
-- Takes: whether the account is empty.
--#include fence
--#include bell

if not flag() then
  S.empty_at, S.refilled_account_at, S.refusals = 0, now, 0
elseif S.empty_at == 0 then
  S.empty_at = now
end
wake()
return commit()
