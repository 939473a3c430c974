-- Choosing the next calls: strict priority, jobs in turn, and within a job the oldest task first.
-- A call is granted its credit tokens, a request token, a slot and its tasks together, or nothing.
--#include bucket
--#include calls
--#include heads
--#include waiting

-- Bounds on one script's work.
local TASKS_A_CLAIM, BYTES_A_CLAIM, TURNS_A_CLAIM, LANES_A_BATCH = 256, 2 ^ 20, 32, 64
local JOBS_SHARING_A_CLAIM = 8
local LONGEST_REST = 30 * SECOND
-- At a high rate the pacer sleeps this long if the bucket has room, so that calls go in groups.
local GATHER = 10000

-- Returns up to `room` packed calls. If a bucket stopped it, also which one and until when;
-- `true` if it stopped for a bound of its own with work left.
local function grant(room)
  local bucket, calls, tasks, bytes, turns = refill(), {}, 0, 0, 0
  local binding, ready_at

  -- A call dearer than the burst goes when the bucket is full, and leaves it in debt.
  local function tokens_allow(cost)
    local credit_wait = (min(cost, bucket.burst) - S.tokens) / bucket.rate
    local request_wait = bucket.requests > 0 and (1 - S.request_tokens) / bucket.requests or 0
    if credit_wait <= 0 and request_wait <= 0 then return true end
    local gather = min(GATHER / SECOND, (bucket.burst / 2 - S.tokens) / bucket.rate)
    if request_wait > credit_wait then gather = GATHER / SECOND end
    binding = request_wait > credit_wait and 'requests' or 'credits'
    ready_at = now + math.ceil(max(credit_wait, request_wait, gather) * SECOND)
    return false
  end

  -- How many of `count` tasks the job's reservation covers, topped up if it can be.
  local function covered(lane, count, promised)
    local job, price = jobs[lane.job], price_of(lane.class)
    local lacking = promised + count * price - job.pot
    if lacking <= 0 or fund(job, lacking) then return count end
    mark_short(lane.job, job)
    return math.floor((job.pot - promised) / price)
  end

  -- Moves `count` tasks that have been peeked at to the list `into`, each after `header`.
  local function take(lane, count, header, into)
    local job, price, entries, before = jobs[lane.job], price_of(lane.class), lane.entries, #into - lane.taken
    header = header .. struct.pack(ITEM, price, lane.name)
    for i = lane.taken + 1, lane.taken + count do
      local packed = entries[i][2][2]
      into[before + i], bytes = header .. packed, bytes + #packed
    end
    lane.taken, tasks = lane.taken + count, tasks + count
    job.pot, job.flying, S.flying = job.pot - price * count, job.flying + price * count, S.flying + price * count
  end

  local function pay(endpoint, cost, requests)
    S.tokens, S.request_tokens = S.tokens - cost, S.request_tokens - requests
    S.sent_credits = S.sent_credits + cost / 1000000
    if endpoint.rest_for > 0 then
      endpoint.rest_for = min(LONGEST_REST, endpoint.rest_for * 2)
      endpoint.rest_until = now + endpoint.rest_for
    end
  end

  -- Fills a batch from this lane, then from its channel. Returns when it may go, if not yet.
  local function send_batch(first, size, flush)
    local shares, promised, count, cost, weight = {}, memo(function() return 0 end), 0, 0, 0
    local channel = call('ZRANGE', channel_key(first), 0, LANES_A_BATCH - 1)
    table.insert(channel, 1, first.name)
    for i, name in ipairs(channel) do
      local lane = lanes[name]
      if count < size and weight < BYTES_A_CLAIM and (i == 1 or lane ~= first) and may_send(lane.job) then
        local waiting = 0
        while count + waiting < size and weight < BYTES_A_CLAIM do
          local packed = peek(lane, waiting + 1, size - count)
          if not packed then break end
          waiting, weight = waiting + 1, weight + #packed
        end
        local share = covered(lane, waiting, promised[lane.job])
        local price = share * price_of(lane.class)
        shares[#shares + 1], promised[lane.job] = { lane, share }, promised[lane.job] + price
        count, cost = count + share, cost + price
      end
    end
    local _, oldest = struct.unpack('>dd', peek(first, 1, 0))
    local full = count == size or weight >= BYTES_A_CLAIM or #channel > LANES_A_BATCH
    turns = turns + #shares - 1
    if not full and now < oldest + flush then return oldest + flush end
    if not tokens_allow(cost) then return nil end
    local endpoint = first.class.endpoint
    local parts = { struct.pack(CALL, now, 1, count, endpoint.batch_path) }
    for _, share in ipairs(shares) do take(share[1], share[2], '', parts) end
    calls[#calls + 1] = table.concat(parts)
    pay(endpoint, cost, 1)
  end

  -- Sends from the lane's front if it can. Returns false if the lane has left its job's turn.
  -- The tokens cover `expected` calls, and a job's only lane sends them all at once.
  local function send_from(lane, expected, alone)
    local endpoint, cost = lane.class.endpoint, price_of(lane.class)
    local till = endpoint.rest_until > now and endpoint.rest_until
    if not till and (not peek(lane, 1, expected) or covered(lane, 1, 0) == 0) then
      deactivate(lane)
      return false
    elseif not till and endpoint.batch_size > 0 and lane.kind ~= 's' then
      local urgent = lane.priority == '0'
      till = send_batch(lane, urgent and endpoint.urgent_size or endpoint.batch_size,
        urgent and endpoint.urgent_flush or endpoint.batch_flush)
    elseif not till and tokens_allow(cost) then
      local count = alone and endpoint.rest_for == 0 and min(expected, #lane.entries - lane.taken) or 1
      count = max(1, min(count, room - #calls, TASKS_A_CLAIM - tasks, math.floor(jobs[lane.job].pot / max(1, cost))))
      take(lane, count, struct.pack(CALL, now, 0, 1, endpoint.path), calls)
      pay(endpoint, cost * count, count)
    end
    if till then park(lane, till) end
    return not till
  end

  local function done() return binding or #calls >= room or tasks >= TASKS_A_CLAIM or bytes >= BYTES_A_CLAIM end

  local function take_turn(priority, name, quantum)
    local heads, active, before = call('ZRANGE', heads_key(priority, name), 0, -1, 'WITHSCORES'), {}, #calls
    for i = 1, #heads, 2 do
      active[#active + 1] = lanes[heads[i]]
      active[#active].place = active[#active].place or tonumber(heads[i + 1])
    end
    while #active > 0 and #calls - before < quantum and not done() do
      local oldest = 1
      for i = 2, #active do
        if active[i].place < active[oldest].place then oldest = i end
      end
      local lane = active[oldest]
      local affordable = math.floor(max(0, S.tokens) / max(1, price_of(lane.class)))
      if bucket.requests > 0 then affordable = min(affordable, math.floor(max(0, S.request_tokens))) end
      local expected = math.ceil(min(affordable, quantum - (#calls - before)) / #active)
      if not send_from(lane, expected, #active == 1) then
        table.remove(active, oldest)
      elseif #active > 1 then
        local head = peek(lane, 1, expected)
        lane.place = head and place_of(head) or 0
      end
    end
    -- A job that got nothing stays first, so its dear task is not starved by others' cheap ones.
    if #calls > before then call('ZADD', PREFIX .. 'turns:' .. priority, 'XX', next_turn(), name) end
  end

  for _, priority in ipairs({ '0', '1', '2', '3' }) do
    local key = PREFIX .. 'turns:' .. priority
    while not done() and turns < TURNS_A_CLAIM do
      local next_up = call('ZRANGE', key, 0, JOBS_SHARING_A_CLAIM - 1)
      if #next_up == 0 then break end
      local quantum = math.ceil((room - #calls) / #next_up)
      for _, name in ipairs(next_up) do
        if done() then break end
        turns = turns + 1
        if may_send(name) then take_turn(priority, name, quantum) else call('ZREM', key, name) end
      end
    end
  end
  S.calls, S.sent_calls, S.in_flight = S.calls + #calls, S.sent_calls + #calls, S.in_flight + tasks
  return calls, binding or done() or turns >= TURNS_A_CLAIM, ready_at
end
