-- Some process calls in at least four times a lease. A longer silence means that Redis itself
-- was out of reach, so the workers get one full lease to come back with their replies.
--#include base

local function note_alive()
  if S.alive_at > 0 and now - S.alive_at > S.lease / 3 then S.grace_until = max(S.grace_until, now + S.lease) end
  S.alive_at = now
end

-- Workers learn of a shorter lease only when they next renew, which they time by the old one.
local function note_lease(before)
  if S.lease < before then S.grace_until = max(S.grace_until, now + before) end
end
