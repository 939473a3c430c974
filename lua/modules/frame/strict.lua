-- Tables in which a misspelt name is an error, and never nil.

local strict = {}

local function refuse(_, name) error('nothing here is named ' .. tostring(name), 2) end

local SEALED = { __index = refuse, __newindex = refuse }

-- From now on the table has exactly the names that it has.
function strict.seal(fields) return setmetatable(fields, SEALED) end

-- The metatable of tables that leave out whatever has its default value.
function strict.sparse(defaults)
  local function add(fields, name, value)
    if rawget(defaults, name) == nil then refuse(fields, name) end
    rawset(fields, name, value)
  end
  return { __index = strict.seal(defaults), __newindex = add }
end

return strict
