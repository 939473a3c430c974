-- The name of every key. KEYS[1] is the fleet's `state`; the others share its prefix, and so its slot.

local prefix = KEYS[1]:sub(1, -#'state' - 1)

local function named(kind)
  local start = prefix .. kind .. ':'
  return function(name) return start .. name end
end

-- The fleet's first account has the id '0', and the keys as they stand here. Any other's have its id added.
local function of(account, key) return account.name == '0' and key or key .. '@' .. account.name end

return {
  prefix = prefix,
  of = of,

  -- What users read and write.
  inbox = prefix .. 'inbox',
  results = prefix .. 'results',
  events = prefix .. 'events',
  rate = prefix .. 'rate',

  -- One record for each module that keeps figures of the whole fleet.
  state = KEYS[1],
  settings = prefix .. 'settings',
  dispatch = prefix .. 'dispatch',
  output = prefix .. 'output',
  budget = named('account'),
  days = prefix .. 'days',
  provider = named('provider'),

  -- The same for each account, by way of `of`. So is `rate`.
  terms = prefix .. 'terms',
  pacing = prefix .. 'pacing',
  signals = prefix .. 'signals',
  pauses = prefix .. 'pauses',
  books = prefix .. 'books',
  balance = prefix .. 'balance',
  reconciliation = prefix .. 'window',
  limiter = named('limiter'),
  window = named('span'),
  bench = named('bench'),

  -- Allowances: hashes with a field for each client.
  allowances = prefix .. 'allowances',
  allowance_reserved = prefix .. 'allowance_reserved',
  allowance_spent = named('allowance_spent'),
  allowance_paid = named('allowance_paid'),
  allowance_denied = named('allowance_denied'),
  allotted = named('allotted'),

  -- Waiting for credits: each budget's queue, the budgets that have one, and those whose queue is to be looked at.
  waiters = named('waiters'),
  lacking = prefix .. 'lacking',
  stirred = prefix .. 'stirred',

  -- Jobs: all that are open, the latest finished, and those that need something of the coordinator.
  jobs = prefix .. 'jobs',
  finished = prefix .. 'finished',
  starting = prefix .. 'starting',
  short = prefix .. 'short',
  uncovered = prefix .. 'uncovered',
  holders = prefix .. 'holders',
  bounded = prefix .. 'bounded',
  made = prefix .. 'made',
  sweeping = prefix .. 'sweeping',
  timers = prefix .. 'timers',
  job = named('job'),
  ids = named('ids'),
  unique = named('unique'),
  file = named('file'),
  seen = prefix .. 'seen',
  series = named('series'),
  cancelled = named('cancelled'),
  notices = prefix .. 'notices',

  -- Where tasks wait, and whose turn it is.
  lane = named('lane'),
  lanes = named('lanes'),
  keep = named('keep'),
  stalled = named('stalled'),
  aside = named('aside'),
  tiers = prefix .. 'tiers',
  turns = named('turns'),
  heads = named('heads'),
  channel = named('channel'),
  parked = named('parked'),
  wakeups = prefix .. 'wakeups',
  napping = prefix .. 'napping',
  waking = named('waking'),
  delayed = named('delayed'),
  due = prefix .. 'due',
  collecting = named('collecting'),
  seen_empty = named('seen_empty'),
  whereabouts = named('whereabouts'),

  -- Reuse.
  asked = prefix .. 'asked',
  twins = prefix .. 'twins',
  calling = prefix .. 'calling',
  unattended = prefix .. 'unattended',
  answered = prefix .. 'answered',
  shared = named('shared'),

  -- Workers and their calls.
  wake_calls = prefix .. 'bell',
  workers = prefix .. 'workers',
  takers = prefix .. 'takers',
  worker = named('worker'),
  calls = named('calls'),
  lost = named('lost'),
  probe = named('probe'),

  -- Lots: when each is looked at, those that take further calls, and the vendors' batches.
  lots = prefix .. 'lots',
  filling = prefix .. 'filling',
  lots_out = prefix .. 'lots_out',
  lot = named('lot'),
  lots_of = named('lots_of'),

  endpoint = named('endpoint'),
  price = named('price'),
  learned = prefix .. 'learned',

  journal = prefix .. 'journal',
  marks = prefix .. 'marks',
  bookmarks = prefix .. 'bookmarks',
  counts = prefix .. 'counts',
  alerts = prefix .. 'alerts',
  alert = named('alert'),
  unposted = prefix .. 'unposted',
}
