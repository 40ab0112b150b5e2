
local lease, deduplicates, most_records = tonumber(ARGV[5]), ARGV[6] == '1', tonumber(ARGV[7])
local record = read()
local flying = record.state == 'first' or record.state == 'again'

if record.token == token then
  -- The Redis client sent this claim twice. Writing it anew lets WAIT cover it.
  if not flying then return { 'unknown' } end
  write(record.state, record.deadline, lifetime)
  return { 'claimed', record.state }
end

if record.state == 'free' then
  for _, ended in ipairs(redis.call('ZRANGEBYSCORE', expiry, '-inf', digits(now - 1), 'LIMIT', 0, 4)) do
    drop(ended)
  end
  if record.new and redis.call('HLEN', records) >= most_records then
    return { 'full', digits(redis.call('ZRANGE', expiry, 0, 0, 'WITHSCORES')[2] + 1 - now) }
  end
  write('first', now + lease, lifetime)
  return { 'claimed', 'first' }
end

if record.state == 'unreadable' then return { 'unknown' } end
if record.fingerprint ~= fingerprint then return { 'conflict' } end
if record.state == 'done' then return { 'done', redis.call('HGET', results, key) or '' } end
if flying and now < record.deadline then return { 'in_progress', digits(record.deadline - now) } end
if not deduplicates then return { 'unknown' } end
write('again', now + lease, lifetime)
return { 'claimed', 'again' }
