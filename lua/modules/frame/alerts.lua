-- An alert stands in `alerts` from when it is raised until it is cleared. Each change is posted as an event,
-- but no alert more than twice a minute: a change that comes sooner waits in `unposted`, and may be undone there.
local journal = require('frame.journal')
local keys = require('frame.keys')
local records = require('frame.records')
local units = require('frame.units')

local alerts = {}

local POSTS_A_CALL = 16

local ALERT = {
  job = '',
  text = '',
  standing = false,
  posted_job = '', -- what the last post said
  posted_standing = false,
  last_post = 0,
  post_before = 0,
}

function alerts.named(tx, name) return records.open(tx, keys.alert(name), ALERT, name) end

local function post(tx, alert)
  local is_news = alert.standing ~= alert.posted_standing or alert.standing and alert.job ~= alert.posted_job
  local allowed_at = alert.post_before + units.MINUTE
  if is_news and tx.now < allowed_at then
    records.expire(alert, false)
    return redis.call('ZADD', keys.unposted, units.digits(allowed_at), alert.name)
  elseif is_news then
    local text = alert.standing and alert.text or 'Cleared: ' .. alert.text
    journal.announce(tx, 'alert', alert.job, text, not alert.standing)
    alert.posted_job, alert.posted_standing = alert.job, alert.standing
    alert.last_post, alert.post_before = tx.now, alert.last_post
  end
  redis.call('ZREM', keys.unposted, alert.name)
  records.expire(alert, not alert.standing and units.MINUTE)
end

-- Raising one that stands for the same job only brings its text up to date.
function alerts.raise(tx, name, job, text)
  local alert = alerts.named(tx, name)
  redis.call('HSET', keys.alerts, name, text)
  alert.job, alert.text, alert.standing = job, text, true
  post(tx, alert)
end

-- With `job`, it is cleared only if it is about that job.
function alerts.clear(tx, name, job)
  if redis.call('HEXISTS', keys.alerts, name) == 0 then return end
  local alert = alerts.named(tx, name)
  if job and alert.job ~= job then return end
  redis.call('HDEL', keys.alerts, name)
  alert.standing = false
  post(tx, alert)
end

function alerts.post_due(tx)
  local due = redis.call('ZRANGE', keys.unposted, '-inf', units.digits(tx.now), 'BYSCORE', 'LIMIT', 0, POSTS_A_CALL)
  for _, name in ipairs(due) do
    post(tx, alerts.named(tx, name))
  end
end

return alerts
