-- Gives up the leadership, so that a standby need not wait out the lease.
--#include fence

S.leader, S.leader_until = 'none', 0
return commit()
