-- The writes without an idempotency key that one actor has under way, and those
-- whose clients did not wait for the answer.
--
--   attempts  hash, for one tool and arguments: id -> "1 STATE REQUEST ARRIVED DEADLINE"
--   given_up  sorted set: the id or REQUEST of a call by when its client gave up
--
-- STATE is "running", or "recorded" once the outcome is in an idempotency record. This follows rate.lua.
local attempts, given_up = KEYS[1], KEYS[2]
local step, id, window = ARGV[1], ARGV[2], tonumber(ARGV[3])

local function parse(stored)
  local state, request, arrived, deadline = string.match(stored or '', '^1 (%a+) (%S+) (%d+) (%d+)$')
  return { state = state, request = request, arrived = tonumber(arrived), deadline = tonumber(deadline) }
end

local function write(state, request, arrived, deadline)
  redis.call('HSET', attempts, id, table.concat({ '1', state, request, digits(arrived), digits(deadline) }, ' '))
  redis.call('PEXPIRE', attempts, digits(math.max(redis.call('PTTL', attempts), deadline + window - now)))
end

-- A client may use a request id again, so an older cancellation does not count.
local function was_given_up(name, attempt)
  return redis.call('ZSCORE', given_up, name) or tonumber(redis.call('ZSCORE', given_up, attempt.request) or 0) > attempt.arrived
end

if step == 'begin' then
  if not count_write(KEYS[3]) then return { 'uncounted' } end
  local request, age, lease = ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6])
  local all, running = redis.call('HGETALL', attempts), nil
  for i = 1, #all, 2 do
    local name, attempt = all[i], parse(all[i + 1])
    if attempt.state and now > attempt.deadline + window then
      redis.call('HDEL', attempts, name)
    elseif attempt.state == 'recorded' then
      redis.call('HDEL', attempts, name)
      return { 'recorded', name }
    elseif attempt.state == 'running' and was_given_up(name, attempt) then
      if now > attempt.deadline then -- its replica died
        redis.call('HDEL', attempts, name)
        return { 'unknown' }
      end
      running = name
    end
  end
  if running then return { 'running' } end
  write('running', request, now - age, now + lease)

elseif step == 'give_up' then
  local longest = window + tonumber(ARGV[4])
  redis.call('ZREMRANGEBYSCORE', given_up, '-inf', digits(now - longest))
  redis.call('ZADD', given_up, digits(now), id)
  redis.call('PEXPIRE', given_up, digits(longest))

elseif step == 'answer' then
  local attempt = parse(redis.call('HGET', attempts, id))
  if attempt.state and was_given_up(id, attempt) then return { 'given_up' } end
  redis.call('HDEL', attempts, id)

elseif step == 'record' then
  write('recorded', '-', now, now)

elseif step == 'forget' then
  redis.call('HDEL', attempts, id)
end
return { 'none' }
