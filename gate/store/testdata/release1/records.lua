-- One actor's idempotency records. Both scripts begin with this file.
--
--   records  hash: key digest -> "1 STATE FINGERPRINT TOKEN DEADLINE"
--   expiry   sorted set: key digest by the time at which its record ends
--   results  hash: key digest -> stored result; and "bytes" -> their total size
--   kept     sorted set: key digest by the time at which its result was stored
--
-- STATE is one of:
--   first    the first try that can have reached the upstream is in flight
--   again    a try is in flight after one whose outcome is unknown
--   unknown  some try may have run; so do first and again past their DEADLINE
--   done     a try got a 2xx
--   free     no try ran. It is kept briefly, so that a claim which reaches Redis
--            after its own release is recognized by its TOKEN.
local records, expiry, results, kept = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local key, fingerprint, token, lifetime = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])

local function drop_result(name)
  local size = redis.call('HSTRLEN', results, name)
  redis.call('ZREM', kept, name)
  if size > 0 then
    redis.call('HDEL', results, name)
    redis.call('HINCRBY', results, 'bytes', digits(-size))
  end
end

local function drop(name)
  redis.call('HDEL', records, name)
  redis.call('ZREM', expiry, name)
  drop_result(name)
end

-- read returns a record in a format from a later release as one that is unreadable.
local function read()
  local stored = redis.call('HGET', records, key)
  if not stored then return { state = 'free', new = true } end
  if tonumber(redis.call('ZSCORE', expiry, key) or now) < now then
    drop(key)
    return { state = 'free', new = true }
  end
  local state, print, holder, deadline = string.match(stored, '^1 (%a+) (%S+) (%S+) (%d+)$')
  return { state = state or 'unreadable', fingerprint = print, token = holder, deadline = tonumber(deadline) }
end

local function write(state, deadline, ttl)
  redis.call('HSET', records, key, table.concat({ '1', state, fingerprint, token, digits(deadline) }, ' '))
  redis.call('ZADD', expiry, digits(now + ttl), key)
  redis.call('PEXPIRE', records, ARGV[4])
  redis.call('PEXPIRE', expiry, ARGV[4])
end
