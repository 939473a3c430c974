-- What follows for a task when its call comes back, or is given up.
--#include calls
--#include charges
--#include results

-- These show that the provider did no work: the task keeps its reservation and its attempts.
local HANDED_BACK = { throttled = true, unreachable = true, out_of_credits = true, bad_key = true, unsent = true }
local FINAL = { invalid = true, too_large = true }
local LONGEST_DELAY = 3600 * SECOND

-- The spread of ±25% comes from the call's time, so that a batch's items come due together.
local function backoff(sent, failures, answer)
  if answer.retry_after > 0 then return now + answer.retry_after end
  local spread = 0.75 + (sent.at + sent[1].task.place * 7919) % 1000 / 2000
  return now + math.floor(min(LONGEST_DELAY, S.base_delay * 2 ^ min(30, max(0, failures - 1)) * spread))
end

local function keep_reservation(job, price)
  job.pot, S.reserved = job.pot + price, S.reserved + price
end

local function retry(sent, item, answer, cost)
  local lane, task = item.lane, item.task
  local job = jobs[lane.job]
  if job.ending ~= '' then return finish_with_job(lane, task) end
  local held = item.price
  if cost == 0 then
    keep_reservation(job, held)
  else
    held = price_of(lane.class)
    if not fund(job, held) then held = -1 end
  end
  if answer.outage then
    -- To the back, so that the next trial is of another task.
    task.place = next_place()
    enqueue(sibling(lane, held < 0 and 'u' or 'n'), task)
  elseif answer.whole_batch and task.batch_failures >= 2 and answer.retry_after == 0 then
    enqueue(sibling(lane, held < 0 and 'u' or 'r'), task)
  else
    delay(lane, task, held, backoff(sent, answer.whole_batch and 1 or task.attempts, answer))
  end
end

local function land(job, price, count)
  local held = price * count
  job.flying, S.flying, S.reserved, S.in_flight = job.flying - held, S.flying - held, S.reserved - held, S.in_flight - count
end

-- Whether a success would change no price.
local function is_routine(item, answer)
  local class = item.lane.class
  return answer.charge <= min(item.price, class.listed) and class.endpoint[class.learned_field] == 0
end

-- What `conclude` would do for `count` held calls that are like `sent` and had routine successes. Nearly
-- all calls end here, so the totals are booked once and one set of tables serves every task.
local function conclude_routine(sent, answer, count, read_call)
  local item = sent[1]
  local lane, task, job = item.lane, item.task, jobs[item.lane.job]
  local figure, cost = add_charges(sent, item, answer, count)
  job[figure] = job[figure] + cost * count
  land(job, item.price, count)
  count_finished(lane.job, 'succeeded', count)
  for _ = 1, count do
    local packed
    item.name, packed, sent.latency, answer.request_id, answer.body = read_call()
    unpack_task(packed, item.task_at, task)
    log_attempt(sent, item, answer)
    task[figure], task.attempts = task[figure] + cost, task.attempts + 1
    write_result(lane.job, lane.class.endpoint_name, lane.priority, task, 'succeeded', nil, nil, answer)
    if task.lost == 1 then forget_stray(lane.job, task) end
  end
end

-- Settles one task of a call that was held.
local function conclude(sent, item, answer)
  local lane, task, outcome = item.lane, item.task, answer.outcome
  local job = jobs[lane.job]
  land(job, item.price, 1)

  if HANDED_BACK[outcome] then
    if job.ending ~= '' then return finish_with_job(lane, task) end
    keep_reservation(job, item.price)
    if outcome == 'throttled' then task.place = next_place() end
    return enqueue(sibling(lane, outcome == 'throttled' and 'n' or 'r'), task)
  end

  local figure, cost = book(sent, item, answer)
  job[figure], task[figure] = job[figure] + cost, task[figure] + cost
  if cost > item.price then
    -- The excess was never reserved, so it comes out of what the job's other tasks hold.
    release(job, cost - item.price)
    mark_short(lane.job, job)
  end
  if answer.charge > 0 or (answer.charge == 0 and outcome == 'success') then learn_price(lane.class, cost) end

  if answer.whole_batch then
    task.batch_failures = FINAL[outcome] and 2 or task.batch_failures + (answer.outage and 0 or 1)
    return retry(sent, item, answer, cost)
  elseif answer.outage then
    return retry(sent, item, answer, cost)
  end
  task.attempts = task.attempts + 1
  if outcome == 'success' then
    finish_task(lane, task, 'succeeded', nil, nil, answer)
  elseif FINAL[outcome] then
    finish_task(lane, task, 'failed', outcome, answer.detail, answer)
  elseif task.attempts >= S.max_attempts then
    finish_task(lane, task, 'failed', 'attempts',
      'Gave up after ' .. task.attempts .. ' attempts. The last: ' .. answer.detail, answer)
  else
    retry(sent, item, answer, cost)
  end
end

-- Gives up a call whose reply is not coming. `lost:WORKER` remembers when, in case it does.
local function give_up(worker, W, call_number)
  local held, lost = PREFIX .. 'held:' .. worker, PREFIX .. 'lost:' .. worker
  local sent = unpack_call(worker, call_number, call('HGET', held, call_number))
  call('HDEL', held, call_number)
  call('HSET', lost, call_number, digits(now))
  call('PEXPIRE', lost, DAY / 1000)
  S.calls, W.calls = S.calls - 1, W.calls - 1
  local answer = {
    outcome = 'lost', charge = -1, http = 0, retry_after = 0, request_id = '', body = '',
    detail = 'the worker went silent before the reply', whole_batch = sent.batched,
  }
  for _, item in ipairs(sent) do
    item.task.lost = 1
    conclude(sent, item, answer)
  end
  wake()
  return #sent
end
