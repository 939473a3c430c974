-- The boundary with Rust. ARGV has the script's name, the request as a MessagePack map, and the leader's token.
-- Bulky bytes follow as attachments, so that they are neither copied nor looked into.
--
-- A shape gives the kind of each name in a request:
--   'string', 'number', 'boolean'    that type
--   'attachments'                    a list of bytes, sent as a range of ARGV
--   wire.optional(KIND)              that kind, or false
--   wire.list(KIND)                  a list of that kind
--   { name = KIND, ... }             a map with exactly those names
local strict = require('frame.strict')

local wire = {}

local type = type

local OPTIONAL, LIST = 1, 2
local ARGUMENTS_BEFORE_ATTACHMENTS = 3
local RANGE = { first = 'number', count = 'number' }

function wire.optional(kind) return { OPTIONAL, kind } end

function wire.list(kind) return { LIST, kind } end

local function refuse(name, problem) error('the request is malformed: `' .. name .. '` ' .. problem, 0) end

local checked

local function checked_map(map, shape, name)
  for field, kind in next, shape do
    local value = map[field]
    if value == nil then refuse(field, 'is missing') end
    if type(value) ~= kind then map[field] = checked(value, kind, field) end
  end
  for field in next, map do
    if not shape[field] then refuse(tostring(field), 'is not a name in `' .. name .. '`') end
  end
  return strict.seal(map)
end

local function attachments(range)
  local before = ARGUMENTS_BEFORE_ATTACHMENTS + range.first
  if before + range.count > #ARGV then refuse('attachments', 'are missing') end
  return { unpack(ARGV, before + 1, before + range.count) }
end

function checked(value, kind, name)
  if kind == 'attachments' then return attachments(checked(value, RANGE, name)) end
  if type(kind) == 'string' then
    if type(value) ~= kind then refuse(name, 'is not a ' .. kind) end
    return value
  end
  if kind[1] == OPTIONAL then return value and checked(value, kind[2], name) end
  if type(value) ~= 'table' then refuse(name, 'is not a list or a map') end
  if kind[1] ~= LIST then return checked_map(value, kind, name) end
  local member = kind[2]
  for i = 1, #value do
    if type(value[i]) ~= member then value[i] = checked(value[i], member, name) end
  end
  return value
end

function wire.request(shape) return checked(cmsgpack.unpack(ARGV[2]), shape, 'request') end

function wire.leader_token() return ARGV[3] end

function wire.reply(named, attached) return { cmsgpack.pack(named), attached or {} } end

return wire
