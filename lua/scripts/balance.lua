-- Records a reading of the provider's balance.
-- Takes: the permanent and expiring balances, when those expire, whether they count, the charges
-- not yet visible in the reading (below 0: visible but not yet booked), S.booked and S.confirmed
-- when it began, the totals of confirmed and unknown charges older than the billing lag, and why it
-- spoils the open window (1: top-up, 2: expiry, 0: it does not).
--#include fence

S.permanent, S.expiring, S.expires_at, S.expiring_counts = number(), number(), number(), number()
S.unseen, S.read_booked, S.read_confirmed = number(), number(), number()
S.aged_confirmed, S.aged_exposure = number(), number()
S.disturbed, S.balance_at = max(S.disturbed, number()), now
S.balance = S.permanent - max(0, S.unseen) + S.read_booked
return commit()
