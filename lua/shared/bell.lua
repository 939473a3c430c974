-- Idle workers block on the `bell` list, and one ring wakes one of them. S.next_claim is when a
-- claim is next worth making (0: not until something changes) and S.pacer is the one worker
-- that sleeps until then. So the cost of waiting does not grow with the number of workers.
--#include base

-- A pacer this late is taken for gone.
local PACER_SLACK = 50000

local ringing = false

local function ring_bell()
  S.pacer, ringing = '', true
end

-- Asks for a claim at `at`, or now.
local function wake(at)
  at = at or now
  if S.next_claim == 0 or at < S.next_claim then
    S.next_claim = at
    ring_bell()
  end
end

local function ring_if_overdue()
  if S.next_claim > 0 and now > S.next_claim + PACER_SLACK then ring_bell() end
end

closing[#closing + 1] = function()
  if ringing and call('EXISTS', PREFIX .. 'bell') == 0 then call('LPUSH', PREFIX .. 'bell', '1') end
end
