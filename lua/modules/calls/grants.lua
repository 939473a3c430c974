-- Choosing the next calls: strict priority, jobs and parties in turn, and within each the oldest task first.
-- Tasks that go again are ahead of the backlog of their priority.
local batches = require('calls.batches')
local endpoints = require('pace.endpoints')
local jobs = require('queue.jobs')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local models = require('pace.models')
local parking = require('queue.parking')
local reservations = require('money.reservations')
local sending = require('calls.sending')
local suspects = require('pace.suspects')
local turns = require('queue.turns')
local waiting = require('queue.waiting')

local grants = {}

local JOBS_SHARING_A_CLAIM, LANES_SHARING_A_TURN = 8, 16

local USUAL_RANK = { refused = 1, suspect = 2, plain = 3 }
local TRIAL_RANK = { plain = 1, refused = 2, suspect = 3 }

local function usual_order(a, b)
  if a.priority ~= b.priority then return a.priority < b.priority end
  return USUAL_RANK[a.standing] < USUAL_RANK[b.standing]
end

-- For the call that shows whether the provider refuses everything or only some tasks.
local function trial_order(a, b)
  if a.standing ~= b.standing then return TRIAL_RANK[a.standing] < TRIAL_RANK[b.standing] end
  return a.priority < b.priority
end

-- Sends up to `most` calls from the lane's front. Returns whether the lane is still active.
local function send_from(tx, grant, lane, most)
  local endpoint = lane.endpoint
  if sending.reject_too_large(tx, grant, lane) then return lanes.length(lane) > 0 end
  if endpoints.is_resting(endpoint) then return parking.park(tx, lane) end
  if reservations.affordable(tx, lane.job, lane.need, lanes.price(lane), 1, 0) == 0 then
    return turns.stall(tx, lane)
  end
  local allowed, before = parking.allowed_by_model(tx, lane, most), #grant.calls
  if allowed == 0 then return false end
  if endpoint.batch_size == 0 or lane.alone then
    sending.send_singly(tx, grant, lane, allowed)
  else
    local till = batches.send(tx, grant, lane)
    if till then return parking.park(tx, lane, till) end
  end
  models.note_sent(tx, lane.class.model, #grant.calls - before)
  return lanes.length(lane) > 0
end

-- The turn's first lanes in this tier, and the rank of the first that is left out.
local function heads_of(tier, turn)
  local listed, heads = redis.call('ZRANGE', turns.heads_key(tier, turn), 0, LANES_SHARING_A_TURN, 'WITHSCORES'), {}
  for i = 1, math.min(#listed / 2, LANES_SHARING_A_TURN) do
    heads[i] = { name = listed[2 * i - 1], rank = tonumber(listed[2 * i]) }
  end
  return heads, tonumber(listed[2 * LANES_SHARING_A_TURN + 2]) or math.huge
end

local function first_of(heads)
  local first = 1
  for i = 2, #heads do
    if heads[i].rank < heads[first].rank then first = i end
  end
  return first, heads[first]
end

local function take_turn(tx, grant, tier, turn, quantum)
  local heads, bound = heads_of(tier, turn)
  local before, opened = #grant.calls, {}
  while #heads > 0 and #grant.calls - before < quantum and not sending.is_done(grant) do
    local index, head = first_of(heads)
    if head.rank > bound then break end
    local lane, left = lanes.named(tx, head.name), quantum - (#grant.calls - before)
    if not opened[lane] then
      opened[lane], grant.steps = true, grant.steps + 1
    end
    -- A job's only lane sends all its calls at once. Several take turns, and read ahead for that.
    if #heads > 1 then lanes.peek(lane, 1, math.ceil(left / #heads)) end
    if lanes.length(lane) > 0 and send_from(tx, grant, lane, #heads == 1 and left or 1) then
      head.rank = turns.rank(lane, lanes.place_of(lanes.peek(lane, 1, 0)))
    else
      table.remove(heads, index)
    end
  end
  for lane in next, opened do
    lanes.trim(lane)
  end
  -- A job that got nothing stays first, so its dear task is not starved by others' cheap ones.
  if #grant.calls > before then turns.to_the_back(tx, tier, turn) end
end

local function serve(tx, grant, tiers)
  for _, tier in ipairs(tiers) do
    while not sending.is_done(grant) do
      local next_up = redis.call('ZRANGE', keys.turns(tier.name), 0, JOBS_SHARING_A_CLAIM - 1)
      if #next_up == 0 then break end
      local quantum = math.ceil((grant.room - #grant.calls) / #next_up)
      for _, turn in ipairs(next_up) do
        if sending.is_done(grant) then break end
        grant.steps = grant.steps + 1
        if jobs.may_send(tx, jobs.named(tx, turns.job_of(turn))) then
          take_turn(tx, grant, tier.name, turn, quantum)
        else
          redis.call('UNLINK', turns.heads_key(tier.name, turn))
          turns.leave(tier.name, turn)
        end
      end
    end
  end
end

-- Returns a grant of up to `room` calls, or of one if that is to be the trial of a paused fleet.
function grants.gather(tx, room, is_trial)
  local grant = sending.begin(tx, is_trial and math.min(1, room) or room)
  waiting.bring_back(tx)
  parking.wake_due(tx, grant)
  if is_trial or suspects.is_anothers_turn(tx) then
    grant.room = math.min(1, room)
    serve(tx, grant, turns.tiers(trial_order))
  end
  if not is_trial then
    grant.room = room
    serve(tx, grant, turns.tiers(usual_order))
  end
  if #grant.calls > 0 then suspects.note_grant(tx) end
  return grant
end

return grants
