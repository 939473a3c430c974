-- What the reconciliation of each account keeps from one period to the next.
--
-- An unknown charge that a period closes without a fall in the balance looks unbilled, but the provider may
-- only be slow. It stays spent in the daily and monthly caps until `reconcile.settle_after` has passed, and
-- each fall in the balance meanwhile is set against it.
local amounts = require('frame.amounts')
local books = require('money.books')
local budgets = require('money.budgets')
local calendar = require('frame.calendar')
local fleet = require('frame.fleet')
local funds = require('money.funds')
local keys = require('frame.keys')
local records = require('frame.records')

local reconciliation = {}

local max, min = math.max, math.min

-- Amounts that come due this close together are kept as one, which bounds their list.
local AMOUNTS_A_SETTLING = 32

-- stylua: ignore
local STATE = {
  closed_at = 0, -- unknown charges booked until then are closed
  assumed_from = 0, assumed_to = 0, -- the latest run of periods that assumed them
  reconciled_floor = 0,
  disturbed = 0, -- what spoils the open period: 1 a top-up, 2 an expiry
  base_at = 0, base_balance = 0, base_confirmed = 0, base_reconciled = 0, base_unexplained = 0, slack = 0, overlap = 0,
  unbilled = 0, unbilled_list = '', -- the sum, and the amounts, oldest first
  day_doubt = 0, month_doubt = 0, -- charges at the start of the period that may be the last one's
}

function reconciliation.state(tx, account) return records.open(tx, keys.of(account, keys.reconciliation), STATE) end

-- No charge from before now is to be reconciled.
function reconciliation.begin(tx, account)
  local state = reconciliation.state(tx, account)
  state.closed_at, state.assumed_to = tx.now, tx.now
end

local function read_unbilled(state) return state.unbilled_list == '' and {} or cmsgpack.unpack(state.unbilled_list) end

local function write_unbilled(state, list)
  local kept, sum = {}, 0
  for _, unbilled in ipairs(list) do
    if unbilled.amount > 0 then
      kept[#kept + 1], sum = unbilled, sum + unbilled.amount
    end
  end
  state.unbilled, state.unbilled_list = sum, sum > 0 and cmsgpack.pack(kept) or ''
end

-- A fall is set first against what today's cap would get back, so that a wrong guess refills nothing.
local function bill(tx, list, amount)
  local function set_against(unbilled)
    local share = min(amount, unbilled.amount)
    unbilled.amount, amount = unbilled.amount - share, amount - share
  end
  for _, unbilled in ipairs(list) do
    if unbilled.day == calendar.today(tx).text and not unbilled.hidden then set_against(unbilled) end
  end
  for i = #list, 1, -1 do
    set_against(list[i])
  end
end

local function add(tx, list, amount, day)
  local settle_after, last = fleet.settings(tx).settle_after, list[#list]
  if last and last.day == day and not last.hidden and tx.now - last.began < settle_after / AMOUNTS_A_SETTLING then
    last.amount, last.at = last.amount + amount, tx.now
  else
    list[#list + 1] = { amount = amount, day = day, began = tx.now, at = tx.now, hidden = false }
  end
end

local function give_back(tx, account, state, unbilled)
  local day = calendar.named(unbilled.day)
  for _, period in ipairs({ 'day', 'month' }) do
    local budget, doubt = funds.of_fleet(tx)[period], period .. '_doubt'
    if day[period] == budget.since then
      local withheld = min(state[doubt], unbilled.amount)
      state[doubt] = state[doubt] - withheld
      for _, its in ipairs({ budget, budgets.of_account(tx, account)[period] }) do
        budgets.post({ its }, 0, amounts.cost(tx, account, -min(unbilled.amount - withheld, its.spent)), day)
      end
    end
  end
end

-- Takes in a period that closed `closed` of unknown charges and changed `reconciled` by that much. `blur` is
-- the charges at its edge. If `is_hidden`, a top-up or an expiry may have hidden a fall, so nothing that looks
-- unbilled now ever goes back.
function reconciliation.settle(tx, account, closed, reconciled, blur, is_hidden)
  local state = reconciliation.state(tx, account)
  local list, began, today = read_unbilled(state), calendar.day_of(tx, state.closed_at), calendar.today(tx)
  if began.day ~= today.day then state.day_doubt = blur end
  if began.month ~= today.month then state.month_doubt = blur end
  add(tx, list, closed + max(0, -reconciled), began.text)
  bill(tx, list, max(0, reconciled))
  for _, unbilled in ipairs(list) do
    unbilled.hidden = unbilled.hidden or is_hidden
    if tx.now >= unbilled.at + fleet.settings(tx).settle_after then
      if not unbilled.hidden then give_back(tx, account, state, unbilled) end
      unbilled.amount = 0
    end
  end
  write_unbilled(state, list)
end

-- Puts a late reply's charge in place of the unknown one booked at `lost_at`, wherever reconciliation has moved
-- that since. Returns how much more the budgets have spent by it.
function reconciliation.correct(tx, account, lost_at, price, charge)
  local state, figures, more = reconciliation.state(tx, account), books.figures(tx, account), charge - price
  if lost_at > state.closed_at then
    figures.unknown = max(0, figures.unknown - price)
  elseif lost_at > state.assumed_from and lost_at <= state.assumed_to then
    figures.assumed = max(0, figures.assumed - price)
  else
    local moved, list = min(figures.reconciled, charge), read_unbilled(state)
    figures.reconciled, state.reconciled_floor = figures.reconciled - moved, max(0, state.reconciled_floor - moved)
    if lost_at <= state.base_at then state.base_reconciled = state.base_reconciled - moved end
    bill(tx, list, charge - moved)
    write_unbilled(state, list)
    more = max(0, more) -- what it did not cost goes back with the unbilled
  end
  if lost_at <= state.base_at then state.base_confirmed = state.base_confirmed + charge end
  figures.confirmed, figures.late, figures.booked_at = figures.confirmed + charge, figures.late + 1, tx.now
  return more
end

return reconciliation
