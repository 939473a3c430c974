-- Choosing the next calls. At each provider it goes by strict priority, by jobs and parties in turn, and within each by
-- the oldest task. Tasks that go again are ahead of the backlog of their priority.
local accounts = require('frame.accounts')
local batches = require('calls.batches')
local endpoints = require('pace.endpoints')
local jobs = require('queue.jobs')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local outlets = require('calls.outlets')
local parking = require('queue.parking')
local pauses = require('pace.pauses')
local reservations = require('money.reservations')
local routes = require('calls.routes')
local sending = require('calls.sending')
local signals = require('pace.signals')
local suspects = require('pace.suspects')
local turns = require('queue.turns')
local units = require('frame.units')
local waiting = require('queue.waiting')

local grants = {}

local JOBS_SHARING_A_CLAIM, LANES_SHARING_A_TURN = 8, 16
local SHORT_NAP, LONG_NAP = units.SECOND / 20, units.SECOND / 2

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

-- For a lane that has no outlet. Where that holds for all of the provider's lanes, the claim goes no further there.
-- Returns whether the lane is still active.
local function wait_for(tx, grant, lane, wait)
  if grant.only or wait.is_bound and not (wait.is_particular or wait.model) then
    grant.is_bound = true
    return true
  elseif wait.is_bound then
    turns.nap(lane, math.min(wait.ready_at, tx.now + SHORT_NAP))
  elseif wait.model then
    parking.park_at_model(lane, wait.model, wait.model_at)
  else
    outlets.note_none(tx, lane.provider)
    turns.nap(lane, tx.now + LONG_NAP)
  end
  return false
end

-- Moves some tasks of a lane that has a better leg. Its own is tried first, if it rests and that is due.
local function move_on(tx, grant, lane, leg)
  if endpoints.is_resting(lane.endpoint) and tx.now >= lane.endpoint.rest_until then
    parking.try_with(tx, grant, lane)
  end
  if lanes.length(lane) == 0 then return false end
  local moved = routes.move_some(tx, lane, leg)
  grant.tasks = grant.tasks + moved
  if moved == 0 then turns.nap(lane, tx.now + SHORT_NAP) end
  return moved > 0 and lanes.length(lane) > 0
end

-- Sends up to `most` calls from the lane's front. Returns whether the lane is still active.
local function send_from(tx, grant, lane, most)
  local endpoint, may_move = lane.endpoint, lane.class.way and not (lane.stays_with or grant.only)
  if sending.end_the_hopeless(tx, grant, lane) then return lanes.length(lane) > 0 end
  if endpoints.is_resting(endpoint) and not may_move then
    if lane.class.way then turns.nap(lane, tx.now + SHORT_NAP) end
    return parking.park(tx, lane)
  end
  if reservations.affordable(tx, lane.job, lane.need, lanes.price(lane), 1, 0) == 0 then
    return turns.stall(tx, lane)
  end
  local leg = may_move and routes.better_leg(tx, grant, lane)
  if leg then return move_on(tx, grant, lane, leg) end
  if endpoints.is_resting(endpoint) then
    turns.nap(lane, tx.now + LONG_NAP)
    return parking.park(tx, lane)
  end
  local outlet, count = outlets.choose(tx, grant, lane, sending.room_for(grant, lane, most))
  if not outlet then return wait_for(tx, grant, lane, count) end
  if endpoint.batch_size == 0 or lane.alone then
    sending.send_singly(tx, grant, outlet, lane, count)
  else
    local till = batches.send(tx, grant, outlet, lane)
    if till then return parking.park(tx, lane, till) end
  end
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
  local before, lotted, opened = #grant.calls, grant.lotted, {}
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
  if #grant.calls > before or grant.lotted > lotted then turns.to_the_back(tx, tier, turn) end
end

local function serve(tx, grant, tiers, order)
  table.sort(tiers, order)
  for _, tier in ipairs(tiers) do
    while not sending.is_done(grant) do
      local next_up = redis.call('ZRANGE', keys.turns(tier.name), 0, JOBS_SHARING_A_CLAIM - 1)
      if #next_up == 0 then break end
      local quantum = math.ceil((grant.room - #grant.calls) / #next_up)
      for _, turn in ipairs(next_up) do
        if sending.is_done(grant) then break end
        grant.steps = grant.steps + 1
        if jobs.may_call(tx, jobs.named(tx, turns.job_of(turn))) then
          take_turn(tx, grant, tier.name, turn, quantum)
        else
          redis.call('UNLINK', turns.heads_key(tier.name, turn))
          turns.leave(tier.name, turn)
        end
      end
    end
  end
end

-- An account that is said to be empty, or has just refused a call, is sent one that shows whether it refuses them all.
local function send_trials(tx, grant, provider, tiers)
  local room, doubted = grant.room, ''
  for _, id in ipairs(accounts.words(provider.doubted)) do
    local outlet = outlets.open(tx, grant, id)
    local account = outlet.account
    local ready_at, is_empty = pauses.ready_at(tx, account)
    if
      account.listed
      and outlet.left > 0
      and ready_at <= tx.now
      and (is_empty or suspects.is_anothers_turn(tx, account))
    then
      grant.only, grant.room = outlet, math.min(room, #grant.calls + 1)
      serve(tx, grant, tiers, trial_order)
      grant.only, grant.room, grant.is_bound = false, room, false
    end
    ready_at = pauses.ready_at(tx, account)
    if ready_at > tx.now and outlet.left > 0 then grant.ready_at = math.min(grant.ready_at, ready_at) end
    if account.listed and (is_empty or signals.totals(tx, account).after_a_refusal) then
      doubted = doubted .. ' ' .. id
    end
  end
  provider.doubted = doubted
end

-- Whether there is any point in looking at the provider's lanes. Those of a route may move on.
local function is_open(tx, grant, provider)
  if provider.accounts == '' then outlets.note_none(tx, provider) end
  local roster = accounts.roster(tx, provider)
  if provider.is_routed then return #roster > 0 end
  for _, listed in ipairs(roster) do
    local outlet = outlets.open(tx, grant, listed.id)
    if outlet.left > 0 and (#roster > 1 or not select(2, pauses.ready_at(tx, outlet.account))) then return true end
  end
  return false
end

-- Fills the grant. Providers take turns to be the first.
function grants.gather(tx, grant)
  waiting.bring_back(tx)
  parking.wake_due(tx, grant)
  local all = turns.by_provider(tx)
  for i = 1, #all do
    local provider, tiers = all[(i + tx.now) % #all + 1].provider, all[(i + tx.now) % #all + 1].tiers
    if provider.doubted ~= '' then send_trials(tx, grant, provider, tiers) end
    if is_open(tx, grant, provider) then serve(tx, grant, tiers, usual_order) end
    grant.is_bound = false
  end
  return grant
end

return grants
