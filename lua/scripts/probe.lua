-- Holds credits for `probe`, which calls the provider outside the lanes, and books what it spent.
-- The credits are held as one unknown charge until the step is booked, so a probe that dies
-- leaves them for reconciliation to settle rather than reserved for ever.
-- Takes: the probe's name, the step's serial number, the credits to hold for its next step, the
-- class it calls; then for each call of its last step its latency, HTTP status, outcome,
-- charge and request id.
-- Replies: ok | budget (the next step does not fit) | unready.
--#include charges

local name, serial, wanted, class = text(), number(), number(), text()
if S.restored == 0 then return { 'unready' } end
local key = PREFIX .. 'probe:' .. name
local P = record(key)
if serial <= P.serial then return { P.held == wanted and 'ok' or 'budget' } end

if P.held > 0 and P.held_at > S.closed_at then
  S.unknown, S.booked, S.late = S.unknown - P.held, S.booked - P.held, S.late + 1
  spend(day_of(P.held_at), -P.held)
end
local lane = lanes['1n ' .. class .. ' probe']
while more_arguments() do
  local sent = { at = P.held_at, latency = number() }
  local answer = { http = number(), outcome = text(), charge = number(), request_id = text() }
  P.calls = P.calls + 1
  local call_name = name .. '/' .. P.calls
  book(sent, { name = call_name, lane = lane, price = price_of(lane.class), task = { id = call_name, attempts = 0, tags = '' } }, answer)
end

P.serial, P.held, P.held_at = serial, wanted <= available() and wanted or 0, now
S.unknown, S.exposure, S.booked = S.unknown + P.held, S.exposure + P.held, S.booked + P.held
S.booked_at = now
spend(latest_day, P.held)
commit()
call('PEXPIRE', key, DAY / 1000)
return { P.held == wanted and 'ok' or 'budget' }
