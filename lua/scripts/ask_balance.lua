-- Asks the leading coordinator to read the balance afresh.
--#include base

S.balance_asked_at = now
return commit()
