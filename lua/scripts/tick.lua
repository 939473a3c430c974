-- The leader's heartbeat: renews its lease, and wakes a worker if the pacer has gone missing.
-- Replies: the fleet's state.
--#include fence
--#include bell
--#include liveness
--#include view

S.leader_until = now + S.lease
note_alive()
ring_if_overdue()
commit()
return view()
