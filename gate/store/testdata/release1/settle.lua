
local outcome, result, most_bytes = ARGV[5], ARGV[6], tonumber(ARGV[7])
local record = read()

-- Only the try that holds the key may settle it, and only once. A key with no
-- holder was lost in a failover, or its claim is still on the way.
local holds = record.token == token and (record.state == 'first' or record.state == 'again')
-- But the first 2xx counts, whichever try got it: no more tries are needed.
local succeeded = outcome == 'done' and record.fingerprint == fingerprint and record.state ~= 'done'
if not (holds or succeeded or record.state == 'free') then return 0 end

if outcome == 'refused' and record.state ~= 'again' then
  write('free', 0, math.min(lifetime, 60000))
elseif outcome ~= 'done' then
  write('unknown', 0, lifetime)
else
  write('done', 0, lifetime)
  if result ~= '' then
    redis.call('HSET', results, key, result)
    redis.call('ZADD', kept, digits(now), key)
    redis.call('HINCRBY', results, 'bytes', digits(#result))
    -- The oldest results make room, since a retry is most likely of a recent call.
    while tonumber(redis.call('HGET', results, 'bytes')) > most_bytes do
      local oldest = redis.call('ZRANGE', kept, 0, 0)[1]
      if not oldest then break end
      drop_result(oldest)
    end
    redis.call('PEXPIRE', results, ARGV[4])
    redis.call('PEXPIRE', kept, ARGV[4])
  end
end
return 1
