-- Claims an idempotency key for one attempt, or says why not. It follows rate.lua and attempt.lua.

local lease, deduplicates, max_records, look_only = tonumber(ARGV[8]), ARGV[9] == '1', tonumber(ARGV[10]), ARGV[11] == '1'
local record = read()
local in_flight = record.state == 'first' or record.state == 'again'

if record.token == token then
  -- The Redis client sent this claim twice. Writing it anew lets WAIT cover it.
  if not in_flight then return { 'unknown' } end
  write(record, record.state, record.deadline, lifetime)
  return { 'claimed', record.state }
end

if not count_write(KEYS[5]) then return { 'uncounted' } end

if record.state == 'free' then
  if look_only then return { 'unused' } end
  for _, ended in ipairs(redis.call('ZRANGEBYSCORE', expiry, '-inf', digits(now - 1), 'LIMIT', '0', '4')) do
    drop(ended)
  end
  if record.new and redis.call('HLEN', records) >= max_records then
    return { 'full', digits(redis.call('ZRANGE', expiry, 0, 0, 'WITHSCORES')[2] + 1 - now) }
  end
  write(record, 'first', now + lease, lifetime)
  return { 'claimed', 'first' }
end

if record.state == 'unreadable' then return { 'unknown' } end
if not same_call(record) then return { 'conflict', record.fingerprint, record.sent } end
if record.state == 'done' then return { 'done', redis.call('HGET', results, key) or '' } end
if in_flight and now < record.deadline then return { 'in_progress', digits(record.deadline - now) } end
if look_only or not deduplicates then return { 'unknown' } end
write(record, 'again', now + lease, lifetime)
return { 'claimed', 'again' }
