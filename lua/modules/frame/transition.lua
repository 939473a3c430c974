-- The frame of every script. It checks the request and the format, runs the script's one function, and
-- writes what that left for the end. The function gets the request and `tx`, which it hands to the modules:
--   tx.now     Redis's clock
--   tx.fleet   the fleet's record
--   tx.own[M]  what module M alone remembers during this transition
local fleet = require('frame.fleet')
local idle_workers = require('pace.idle_workers')
local jobs = require('queue.jobs')
local journal = require('frame.journal')
local keys = require('frame.keys')
local lanes = require('queue.lanes')
local records = require('frame.records')
local strict = require('frame.strict')
local units = require('frame.units')
local wire = require('frame.wire')

local transition = {}

local ONE_TABLE_FOR_EACH_OWNER = {
  __index = function(own, owner)
    own[owner] = {}
    return own[owner]
  end,
}

local function begin()
  local tx = { own = setmetatable({}, ONE_TABLE_FOR_EACH_OWNER) }
  tx.fleet = fleet.state(tx)
  tx.now = tx.fleet.test_clock
  if tx.now == 0 then
    local time = redis.call('TIME')
    tx.now = time[1] * units.SECOND + time[2]
  end
  return strict.seal(tx)
end

-- Each step may leave work for those after it, and none for those before.
local function commit(tx)
  lanes.flush(tx)
  jobs.finish_emptied(tx)
  journal.flush(tx)
  idle_workers.flush(tx)
  tx.fleet.format = fleet.FORMAT
  records.save(tx)
end

-- Format 1 was stamped by the first coordinator, so a fleet that was only ever paused has no stamp.
function transition.is_outdated(tx)
  local state = tx.fleet
  if state.format == 0 then return redis.call('HEXISTS', keys.state, 'paused') == 1 end
  return state.format < fleet.FORMAT or state.migrating ~= ''
end

-- Processes that stop in good order sign off. Of those that run, one calls in at least four times a lease.
local function may_have_old_processes(tx)
  local state = tx.fleet
  if state.format == fleet.FORMAT then return false end
  local has_members = state.leader_until > tx.now or redis.call('EXISTS', keys.workers) == 1
  return has_members and math.abs(tx.now - state.alive_at) < state.lease / 2
end

local function frame(role)
  return function(shape, run)
    local tx = begin()
    if tx.fleet.format > fleet.FORMAT then return redis.error_reply('NEWERFORMAT ' .. tx.fleet.format) end
    if may_have_old_processes(tx) then return redis.error_reply('OLDPROCESSES ' .. units.digits(tx.fleet.alive_at)) end
    if role ~= 'upgrader' and transition.is_outdated(tx) then return redis.error_reply('OLDERFORMAT migrate first') end
    if role == 'leader' and wire.leader_token() ~= tx.fleet.leader then
      return redis.error_reply('DEPOSED another coordinator leads')
    end
    local named, attached = run(tx, wire.request(shape))
    if role ~= 'reader' then commit(tx) end
    return wire.reply(named, attached)
  end
end

transition.by_anyone = frame('anyone')
transition.by_leader = frame('leader')
transition.reading = frame('reader')
transition.upgrading = frame('upgrader')

return transition
