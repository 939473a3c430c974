-- Cancels a job. Its open calls finish; its other tasks end as cancelled.
-- Takes: job.
-- Replies: ok | unknown | finished.
--#include jobs

local name = text()
local job = jobs[name]
if job.state == '' then return { 'unknown' } end
if job.state == 'finished' then return { 'finished' } end
if job.ending == '' then end_job(name, 'cancelled') end
return commit()
