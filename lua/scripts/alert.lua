-- Raises or clears an alert, or announces one that has no end.
-- Takes: its name (empty: it has no end), its job, and its text (empty: clear it).
--#include fence
--#include journal

local name, job, words = text(), text(), text()
if name == '' then
  announce('alert', job, words)
elseif words == '' then
  clear_alert(name, job)
else
  raise_alert(name, job, words)
end
return commit()
