-- What every script starts from: its arguments, the clock, and hashes read as records.
-- KEYS[1] is the fleet's state hash, S. Every other key shares its prefix, and so its slot.
-- Times are microseconds and credits are millionths, both well within a double's 2^53.

local FORMAT = 1
local SECOND = 1000000
local DAY = 86400 * SECOND
local call, min, max, struct, tonumber, unpack = redis.call, math.min, math.max, struct, tonumber, unpack
local PREFIX = KEYS[1]:sub(1, -#'state' - 1)

local argument = 0
local function text()
  argument = argument + 1
  return ARGV[argument]
end
local function texts(count)
  argument = argument + count
  return unpack(ARGV, argument - count + 1, argument)
end
local function number() return tonumber(text()) end
local function flag() return text() == '1' end
local function more_arguments() return argument < #ARGV end

-- `tostring` keeps only 14 digits.
local function digits(n) return string.format(n % 1 == 0 and '%d' or '%.17g', n) end

local function memo(compute)
  return setmetatable({}, { __index = function(known, key)
    local value = compute(key)
    known[key] = value
    return value
  end })
end

-- An amount as users read it: credits[250000] is '0.25'.
local credits = memo(function(micros)
  return (string.format('%.6f', micros / 1000000):gsub('0+$', ''):gsub('%.$', ''))
end)

-- A record's fields are numbers, 0 when missing, except for these.
local TEXT = {
  epoch = true, ledger = true, leader = true, pacer = true, binding = true, paused = true,
  results_stored = true, state = true, policy = true, series = true, start_entry = true,
  decided_entry = true, verdict = true, verdict_text = true, ending = true, path = true,
  skip_detail = true, batch_path = true, host = true, problem = true,
}

local records = {}

-- Reads a hash once. `save` writes back the fields that changed, so a script that returns
-- early has changed nothing.
local function record(key)
  local flat, stored, read = call('HGETALL', key), {}, {}
  for i = 1, #flat, 2 do stored[flat[i]] = flat[i + 1] end
  local fields = memo(function(field)
    read[field] = TEXT[field] and (stored[field] or '') or tonumber(stored[field]) or 0
    return read[field]
  end)
  records[#records + 1] = { key, fields, read }
  return fields
end

local function save()
  for _, opened in ipairs(records) do
    local changed, read = {}, opened[3]
    for field, value in pairs(opened[2]) do
      if value ~= read[field] then
        changed[#changed + 1] = field
        changed[#changed + 1] = type(value) == 'number' and digits(value) or value
      end
    end
    if #changed > 0 then call('HSET', opened[1], unpack(changed)) end
  end
end

local S = record(KEYS[1])
if S.format > FORMAT then return redis.error_reply('NEWERFORMAT ' .. S.format) end

local now = S.test_clock
if now == 0 then
  local time = call('TIME')
  now = time[1] * SECOND + time[2]
end

-- Steps that shared code leaves for the end of the script, to do them once for a whole group.
local closing = {}

-- Ends a script that writes. Later includes close first, since they build on earlier ones.
local function commit(reply)
  for i = #closing, 1, -1 do closing[i]() end
  save()
  return reply or { 'ok' }
end
