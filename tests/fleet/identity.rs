//! Only the fleet's own processes answer, and yesterday's run is not today's.
