-- Opens the books of a new or wiped Redis from what SQL holds. Workers wait for this.
local accounts = require('frame.accounts')
local balance = require('money.balance')
local books = require('money.books')
local budgets = require('money.budgets')
local calendar = require('frame.calendar')
local funds = require('money.funds')
local idle_workers = require('pace.idle_workers')
local journal = require('frame.journal')
local reconciliation = require('money.reconciliation')
local transition = require('frame.transition')
local wire = require('frame.wire')

local FIGURES = { confirmed = 'number', reconciled = 'number', assumed = 'number', unexplained = 'number' }

local REQUEST = {
  accounts = wire.list({ name = 'string', figures = FIGURES }),
  saved = 'number',
  dead = 'number',
  days = wire.list({ day = 'string', account = 'string', credits = 'number', money = 'number' }),
}

return transition.by_leader(REQUEST, function(tx, request)
  if tx.fleet.restored then return end
  for _, sent in ipairs(request.accounts) do
    local account = accounts.titled(tx, sent.name)
    local figures = books.figures(tx, account)
    for figure, amount in next, sent.figures do
      figures[figure] = amount
    end
    reconciliation.begin(tx, account)
    balance.reading(tx, account).aged_confirmed = figures.confirmed
  end
  for _, spent in ipairs(request.days) do
    local all, own = funds.of_fleet(tx), budgets.of_account(tx, accounts.titled(tx, spent.account))
    budgets.post({ all.day, all.month, own.day, own.month }, 0, spent, calendar.named(spent.day))
  end
  tx.fleet.restored, tx.fleet.saved, journal.output(tx).dead_stored = true, request.saved, request.dead
  idle_workers.wake_by(tx)
end)
