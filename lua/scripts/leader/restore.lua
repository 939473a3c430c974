-- Opens the books of a new or wiped Redis from what SQL holds. Workers wait for this.
local balance = require('money.balance')
local books = require('money.books')
local budgets = require('money.budgets')
local calendar = require('frame.calendar')
local idle_workers = require('pace.idle_workers')
local journal = require('frame.journal')
local reconciliation = require('money.reconciliation')
local transition = require('frame.transition')
local wire = require('frame.wire')

local REQUEST = {
  figures = {
    confirmed = 'number',
    reconciled = 'number',
    assumed = 'number',
    unexplained = 'number',
    saved = 'number',
  },
  dead = 'number',
  days = wire.list({ day = 'string', spent = 'number' }),
}

return transition.by_leader(REQUEST, function(tx, request)
  if tx.fleet.restored then return end
  local figures, period, all = books.figures(tx), reconciliation.state(tx), budgets.of_fleet(tx)
  for figure, amount in next, request.figures do
    figures[figure] = amount
  end
  for _, listed in ipairs(request.days) do
    budgets.post({ all.day, all.month }, 0, listed.spent, calendar.named(listed.day))
  end
  tx.fleet.restored, period.closed_at, period.assumed_to = true, tx.now, tx.now
  journal.output(tx).dead_stored, balance.reading(tx).aged_confirmed = request.dead, figures.confirmed
  idle_workers.wake_by(tx)
end)
