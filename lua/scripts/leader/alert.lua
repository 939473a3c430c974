-- Raises an alert, or clears it if the text is empty. One with no name has no end, and is only announced.
local alerts = require('frame.alerts')
local journal = require('frame.journal')
local transition = require('frame.transition')

return transition.by_leader({ name = 'string', job = 'string', text = 'string' }, function(tx, request)
  if request.name == '' then
    journal.announce(tx, 'alert', request.job, request.text)
  elseif request.text == '' then
    alerts.clear(tx, request.name)
  else
    alerts.raise(tx, request.name, request.job, request.text)
  end
end)
