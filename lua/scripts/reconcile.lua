-- Closes a reconciliation window that the coordinator has worked out.
-- Takes: the S.late and S.closed_at it started from, the new S.closed_at, the unknown charges that
-- it closes, the changes to reconciled, assumed and unexplained, the charges that blur its edge, the
-- least that reconciled can be, the window for SQL (empty: none), and for a new baseline its time,
-- balance, confirmed, slack and overlap.
-- Replies: ok | stale (a late reply has changed the books, or it is closed already).
--#include fence
--#include calendar
--#include journal

if number() ~= S.late or number() ~= S.closed_at then return { 'stale' } end
local closed_at, closed, reconciled, assumed, unexplained, blur = number(), number(), number(), number(), number(), number()
S.unknown, S.reconciled = S.unknown - closed, S.reconciled + reconciled
S.assumed, S.unexplained = S.assumed + assumed, S.unexplained + unexplained
if assumed > 0 then
  if S.assumed_to ~= S.closed_at then S.assumed_from = S.closed_at end
  S.assumed_to = closed_at
end

-- The caps get back what unknown charges turned out not to cost. A window that began in an earlier
-- period gives this one nothing, and its blurred edge is withheld from the next windows.
local saved, began = closed - reconciled - assumed, day_of(S.closed_at)
for doubt, periods in pairs({ day_doubt = { began, latest_day }, month_doubt = { month_of(began), month_of(latest_day) } }) do
  if periods[1] ~= periods[2] then
    S[doubt] = blur
  else
    local withheld = min(S[doubt], saved)
    S[doubt] = S[doubt] - withheld
    spent_here[periods[2]] = -min(saved - withheld, spent_before[periods[2]])
  end
end
S.closed_at, S.reconciled_floor = closed_at, number()

local window = text()
if window ~= '' then journal.window = window end
if more_arguments() then
  S.base_at, S.base_balance, S.base_confirmed, S.slack, S.overlap = number(), number(), number(), number(), number()
  S.base_reconciled, S.base_unexplained, S.disturbed = S.reconciled, S.unexplained, 0
end
return commit()
