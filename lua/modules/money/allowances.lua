-- Budgets by tag. A client is one value of a tag that the config names, as in `client=acme`.
--
-- An allowance is a budget with the same three moves: reserve, then post or void. There may be many thousands,
-- so their figures are fields of a few shared hashes, and a move costs the same however many there are.
-- What is reserved for a client is either allotted to a job, in `allotted:JOB`, or `held` by one task for
-- its next call. The task then lists the `clients` that it holds those credits in.
local calendar = require('frame.calendar')
local fleet = require('frame.fleet')
local keys = require('frame.keys')
local units = require('frame.units')

local allowances = {}

local numeral = units.numeral

local CLIENTS_A_CALL = 128
local DAY_KEPT_SECONDS, MONTH_KEPT_SECONDS = 3 * 86400, 35 * 86400
local NOBODY = {}

function allowances.are_in_force(tx) return fleet.settings(tx).allowance_tags ~= '' end

-- The task's `folded` has those of its tags that differ once case and a value's outer blanks are ignored. Each line
-- of `allowance_tags` has a name as the config spells it, and after `=` its folded form if that is another.
local function clients_of(tx, task)
  local names = fleet.settings(tx).allowance_tags
  if names == '' or task.tags == '' then return NOBODY end
  local tags, folded, clients = cjson.decode(task.tags), task.folded ~= '' and cjson.decode(task.folded) or NOBODY, {}
  for name, plain in names:gmatch('([^\n=]+)=?([^\n]*)') do
    local value = plain ~= '' and (folded[plain] or tags[plain]) or folded[name] or tags[name]
    if value and value ~= '' then clients[#clients + 1] = name .. '=' .. value end
  end
  return clients
end

local function figure(key, client) return tonumber(redis.call('HGET', key, client)) or 0 end

local function spent_key(period) return keys.allowance_spent(numeral(period)) end

function allowances.reserved(client) return figure(keys.allowance_reserved, client) end

-- What can still be reserved for the client.
function allowances.room(tx, client)
  local written = redis.call('HMGET', keys.allowances, client, client:match('^[^=]*=') .. '*')
  local daily, monthly = (written[1] or written[2] or ' '):match('^(%d*) (%d*)$')
  local today, least = calendar.today(tx), math.huge
  if daily ~= '' then least = daily - figure(spent_key(today.day), client) end
  if monthly ~= '' then least = math.min(least, monthly - figure(spent_key(today.month), client)) end
  return least - allowances.reserved(client)
end

local function reserve(client, amount)
  if amount ~= 0 and redis.call('HINCRBY', keys.allowance_reserved, client, numeral(amount)) <= 0 then
    redis.call('HDEL', keys.allowance_reserved, client)
  end
end

-- Reserves `amount` for one task, out of its job's allotment as far as that goes. If it cannot, what was left of
-- the allotment goes back, so that two jobs never wait for each other's remainders.
local function take(tx, job, client, amount)
  local allotted = keys.allotted(job.name)
  local lacking = job.has_allotments and -redis.call('HINCRBY', allotted, client, numeral(-amount)) or amount
  if lacking <= 0 then return true end
  if job.has_allotments then redis.call('HDEL', allotted, client) end
  local fits = lacking <= allowances.room(tx, client)
  reserve(client, fits and lacking or lacking - amount)
  return fits
end

function allowances.void(task)
  for _, client in ipairs(task.clients) do
    reserve(client, -task.held)
  end
  task.clients, task.held = false, 0
end

-- Has the task hold `price` in each of its allowances, or in none. Returns the client that lacks it, if one does.
function allowances.hold(tx, job, task, price)
  if price == 0 then return nil end
  local clients = clients_of(tx, task)
  if task.held > 0 then
    -- The config may have named another of its tags since.
    if task.held >= price and table.concat(task.clients, '\n') == table.concat(clients, '\n') then return nil end
    allowances.void(task)
  end
  for i, client in ipairs(clients) do
    if not take(tx, job, client, price) then
      task.clients, task.held = { unpack(clients, 1, i - 1) }, price
      allowances.void(task)
      return client
    end
  end
  if #clients > 0 then
    task.clients, task.held = clients, price
  end
end

-- The least that the client has not spent of those of its allowances whose whole limit is below `amount`.
function allowances.unspent_below(tx, client, amount)
  local written = redis.call('HMGET', keys.allowances, client, client:match('^[^=]*=') .. '*')
  local daily, monthly = (written[1] or written[2] or ' '):match('^(%d*) (%d*)$')
  local today, least = calendar.today(tx), math.huge
  for period, limit in next, { day = tonumber(daily), month = tonumber(monthly) } do
    if limit < amount then least = math.min(least, limit - figure(spent_key(today[period]), client)) end
  end
  return least
end

local function add_to(tx, key, client, amount, seconds)
  local kept = tx.own[allowances]
  redis.call('HINCRBY', key, client, numeral(amount))
  kept[key] = kept[key] or redis.call('EXPIRE', key, seconds)
end

function allowances.spend(tx, client, period, amount)
  add_to(tx, spent_key(period), client, amount, period % 100 == 0 and MONTH_KEPT_SECONDS or DAY_KEPT_SECONDS)
end

function allowances.set_spent(tx, client, period, amount)
  redis.call('HDEL', spent_key(period), client)
  allowances.spend(tx, client, period, amount)
end

-- Books a charge of the task's on `day`, whatever it holds. A negative one gives credits back.
function allowances.charge(tx, task, cost, day)
  for _, client in ipairs(clients_of(tx, task)) do
    allowances.spend(tx, client, day.day, cost)
    allowances.spend(tx, client, day.month, cost)
  end
end

-- After a call that cost nothing, the task keeps what it holds for its next one. What its job has `kept` of the
-- call's reservation is allotted to that job again.
function allowances.post(tx, job, task, cost, kept, day)
  if cost > 0 then allowances.charge(tx, task, cost, day) end
  if task.held == 0 or cost == 0 and kept == 0 then return end
  if kept > 0 and job.has_allotments then
    for _, client in ipairs(task.clients) do
      redis.call('HINCRBY', keys.allotted(job.name), client, numeral(kept))
    end
    task.held = task.held - kept
  end
  allowances.void(task)
end

-- The coordinator tells people of it.
function allowances.note_denial(tx, client)
  add_to(tx, keys.allowance_denied(numeral(calendar.today(tx).day)), client, 1, DAY_KEPT_SECONDS)
end

-- Allots the job as much of `wanted` as there is room for, in place of what it had. Returns that amount.
function allowances.allot(tx, job, client, wanted)
  local had = figure(keys.allotted(job.name), client)
  local amount = math.max(0, math.min(wanted, had + allowances.room(tx, client)))
  reserve(client, amount - had)
  redis.call('HSET', keys.allotted(job.name), client, numeral(amount))
  job.has_allotments = true
  return amount
end

-- Voids some of what is allotted to the job. Returns whether that was all.
function allowances.release_some(job)
  if not job.has_allotments then return true end
  local key = keys.allotted(job.name)
  local allotted = redis.call('HRANDFIELD', key, CLIENTS_A_CALL, 'WITHVALUES')
  for i = 1, #allotted, 2 do
    reserve(allotted[i], -allotted[i + 1])
    redis.call('HDEL', key, allotted[i])
  end
  job.has_allotments = redis.call('EXISTS', key) == 1
  return not job.has_allotments
end

return allowances
