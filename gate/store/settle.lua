-- Records how an attempt ended. It follows attempt.lua.

local outcome, result, max_bytes = ARGV[8], ARGV[9], tonumber(ARGV[10])
local record = read()

-- Only the attempt that holds the key may settle it, and only once. A key with no
-- holder was lost in a failover, or its claim is still on the way.
local holds = record.token == token and (record.state == 'first' or record.state == 'again')
-- But the first 2xx counts, whichever attempt got it: no more attempts are needed.
local succeeded = outcome == 'done' and same_call(record) and record.state ~= 'done'
if not (holds or succeeded or record.state == 'free') then return 0 end

if outcome == 'refused' and record.state ~= 'again' then
  write(record, 'free', 0, math.min(lifetime, 60000))
elseif outcome ~= 'done' then
  write(record, 'unknown', 0, lifetime)
else
  write(record, 'done', 0, lifetime)
  if result ~= '' then
    redis.call('HSET', results, key, result)
    redis.call('ZADD', kept, digits(now), key)
    redis.call('HINCRBY', results, 'bytes', digits(#result))
    trim_results(max_bytes, math.huge)
    redis.call('PEXPIRE', results, ARGV[3])
    redis.call('PEXPIRE', kept, ARGV[3])
  end
end
return 1
