-- Sets a job aside, with its reservation, or lets it go on.
-- Takes: job, whether to hold it.
--#include lanes

local name, held = text(), number()
local job = jobs[name]
if job.state == '' or job.held == held then return { 'ok' } end
job.held = held
if may_send(name) then
  each_lane(name, activate)
  mark_short(name, job)
end
return commit()
