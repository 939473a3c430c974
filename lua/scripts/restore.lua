-- Opens the books of a new or wiped Redis from what SQL holds. Workers wait for this.
-- Takes: confirmed, reconciled, assumed, unexplained, dead letters, then pairs of a day and its spending.
--#include fence
--#include bell
--#include calendar

if S.restored == 1 then return { 'ok' } end
S.confirmed, S.reconciled, S.assumed, S.unexplained, S.dead_stored = number(), number(), number(), number(), number()
while more_arguments() do spend(text(), number()) end
S.restored, S.closed_at, S.assumed_to, S.aged_confirmed = 1, now, now, S.confirmed
wake()
return commit()
