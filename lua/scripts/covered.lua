-- Ends a round of `cover`: what is left in the pool is no longer reserved.
-- Takes: the S.repriced at which the round began.
--#include fence

S.covered, S.reserved, S.pool = number(), S.reserved - S.pool, 0
return commit()
