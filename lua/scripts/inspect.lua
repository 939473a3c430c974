-- Reads what a plan needs of a job: for each lane its name, length and price.
-- Takes: job.
--#include lanes

local found = {}
each_lane(text(), function(lane)
  found[#found + 1] = { lane.name, call('XLEN', lane.key), price_of(lane.class) }
end)
return found
