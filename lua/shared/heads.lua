-- Taking tasks from the front of lanes. Reads are buffered, and each lane is trimmed once.
--#include lanes

local opened = {}

-- The packed task `ahead` places from the front of the lane. `expected` sizes the next read.
local function peek(lane, ahead, expected)
  if not lane.entries then
    lane.entries, lane.taken, opened[#opened + 1] = {}, 0, lane
  end
  local entries, wanted = lane.entries, lane.taken + ahead
  if wanted > #entries and not lane.exhausted then
    local count = max(wanted - #entries, group_size(jobs[lane.job], expected + 1))
    local read = call('XRANGE', lane.key, #entries == 0 and '-' or '(' .. entries[#entries][1], '+', 'COUNT', count)
    for _, entry in ipairs(read) do entries[#entries + 1] = entry end
    lane.exhausted = #read < count
  end
  return entries[wanted] and entries[wanted][2][2]
end

local function place_of(packed) return (struct.unpack('>d', packed)) end

closing[#closing + 1] = function()
  for _, lane in ipairs(opened) do
    local head = peek(lane, 1, 0)
    if not head then
      remove_lane(lane)
    else
      if lane.taken > 0 then call('XTRIM', lane.key, 'MINID', lane.entries[lane.taken + 1][1]) end
      call('ZADD', heads_key(lane.priority, lane.job), 'XX', digits(place_of(head)), lane.name)
    end
  end
end
