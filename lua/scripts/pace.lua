-- Sets the rate.
-- Takes: credits a second, the share of the request rate, and whether this answers a throttle.
--#include fence
--#include bell
--#include bucket

local rate, share, cut = text(), number(), flag()
local before = refill()
if tonumber(rate) > S.ceiling then rate = digits(S.ceiling) end -- the ceiling has just been lowered
call('SET', PREFIX .. 'rate', rate)
S.request_share = share
-- Tokens that gathered under the brake would all leave now, while the provider has none to spare.
if cut then S.cut_at, S.brake_until, S.tokens = now, 0, min(0, S.tokens) end
-- The pacer's sleep was worked out at the old rate.
if S.next_claim > 0 and (cut or tonumber(rate) * 1000000 > before.rate and S.next_claim > now + PACER_SLACK) then wake() end
return commit()
