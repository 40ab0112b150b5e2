-- One actor's idempotency records. Each script that changes them begins with this file.
--
--   records  hash: key digest -> "1 STATE FINGERPRINT TOKEN,SENT,ORIGIN DEADLINE"
--   expiry   sorted set: key digest by the time at which its record ends
--   results  hash: key digest -> stored result; and "bytes" -> their total size
--   kept     sorted set: key digest by the time at which its result was stored
--
-- STATE is one of:
--   first    the first attempt that can have reached the upstream is in flight
--   again    an attempt is in flight after one whose outcome is unknown
--   unknown  some attempt may have run; so do first and again past their DEADLINE
--   done     an attempt got a 2xx
--   free     no attempt ran. It is kept briefly, so that a claim which reaches Redis
--            after its own release is recognized by its TOKEN.
--
-- FINGERPRINT is of the normalized call, and SENT of the call as it was sent. ORIGIN
-- says who made the call, for as long as its outcome is open. The first release
-- writes neither of the last two, and takes all three for another attempt's token.
local records, expiry, results, kept = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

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

local function result_bytes() return tonumber(redis.call('HGET', results, 'bytes') or 0) end

-- trim_results drops the oldest results, since a retry is most likely of a recent
-- call, until max_bytes are left or max_count are gone. It returns how many are gone.
local function trim_results(max_bytes, max_count)
  local count = 0
  while count < max_count and result_bytes() > max_bytes do
    local oldest = redis.call('ZRANGE', kept, 0, 0)[1]
    if not oldest then break end
    drop_result(oldest)
    count = count + 1
  end
  return count
end
