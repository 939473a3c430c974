-- Records a reading of the provider's balance.
-- Takes: the permanent balance less the charges not yet visible in it, plus S.booked when the
-- reading began; the permanent and expiring balances as read; when those expire; whether they
-- count; and why this reading spoils the open window (1: top-up, 2: expiry, 0: it does not).
--#include fence

S.balance, S.permanent, S.expiring, S.expires_at = number(), number(), number(), number()
S.expiring_counts, S.disturbed, S.balance_at = number(), max(S.disturbed, number()), now
return commit()
