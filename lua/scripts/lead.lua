-- Bids for the leadership.
-- Takes: a token that is new for each term, the id of the bidder's ledger, the lease, a name for
-- this life of the Redis data should it be new, whether the last leader is known to be dead, and
-- whether to make this ledger the fleet's in place of another.
-- Replies: leading | standby | other_ledger.
--#include liveness

local token, ledger, lease, epoch, sole, adopt = text(), text(), number(), text(), flag(), flag()
if S.ledger ~= '' and S.ledger ~= ledger and not adopt then return { 'other_ledger' } end
if S.leader ~= token and S.leader_until > now and not sole then return { 'standby' } end
if S.epoch == '' then S.format, S.epoch, S.born_at = FORMAT, epoch, now end
local lease_before = S.lease
S.leader, S.leader_until, S.ledger, S.lease = token, now + lease, ledger, lease
note_lease(lease_before)
return commit({ 'leading' })
