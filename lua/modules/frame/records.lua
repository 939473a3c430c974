-- Hashes, read as tables. A shape names a record's fields and gives each one's default, and so its type:
-- a number, a boolean, or the empty text.
-- A record is read once in a transition. Its table holds only what has been assigned since, and looks the rest up in
-- what was stored and then in the shape. So a record costs little more than the fields that are in use, and `save`
-- writes back those that changed.
local strict = require('frame.strict')
local units = require('frame.units')

local records = {}

local function encoded(value)
  local kind = type(value)
  if kind == 'number' then return units.digits(value) end
  if kind == 'boolean' then return value and '1' or '0' end
  return value
end

local function assign(record, field, value)
  local _ = record[field] -- an error unless the shape has it
  rawset(record, field, value)
end

local function read(key, shape)
  local flat, stored = redis.call('HGETALL', key), {}
  for i = 1, #flat, 2 do
    local field, value = flat[i], flat[i + 1]
    local default = rawget(shape, field)
    if default == '' then
      stored[field] = value
    elseif default == true or default == false then
      stored[field] = value == '1'
    elseif default then
      stored[field] = value + 0
    end
  end
  return setmetatable(stored, { __index = strict.seal(shape) })
end

-- The record also has `key`, and `name` if one is given.
function records.open(tx, key, shape, name)
  local mine = tx.own[records]
  local record = mine[key]
  if not record then
    record = setmetatable({ key = key, name = name }, { __index = read(key, shape), __newindex = assign })
    mine[key] = record
  end
  return record
end

local function stored_of(record) return getmetatable(record).__index end

local function shape_of(record) return stored_of(stored_of(record)) end

-- Adds every field of the record to a plain table, and returns that.
function records.copy(record, into)
  for field in next, shape_of(record) do
    into[field] = record[field]
  end
  return into
end

function records.delete(record)
  local stored = stored_of(record)
  redis.call('DEL', record.key)
  for field in next, shape_of(record) do
    stored[field] = nil
    rawset(record, field, nil)
  end
end

-- Has Redis drop the record that long after this transition, or never if `lifetime` is false.
function records.expire(record, lifetime) getmetatable(record).lifetime = lifetime end

function records.save(tx)
  for key, record in next, tx.own[records] do
    local stored, changed, count = stored_of(record), {}, 0
    for field, value in next, record do
      if field ~= 'key' and field ~= 'name' and value ~= stored[field] then
        changed[count + 1], changed[count + 2], count = field, encoded(value), count + 2
      end
    end
    if count > 0 then redis.call('HSET', key, unpack(changed)) end
    local lifetime = getmetatable(record).lifetime
    if lifetime then redis.call('PEXPIRE', key, math.ceil(lifetime / 1000)) end
    if lifetime == false then redis.call('PERSIST', key) end
  end
end

return records
