-- Each key lists the times of the calls that it admitted, newest first. A log
-- is exact over every span, where a counter or a bucket admits up to double.
-- ARGV has a count and a window, in milliseconds, for each key.

for i, log in ipairs(KEYS) do
  local count, window = tonumber(ARGV[2 * i - 1]), tonumber(ARGV[2 * i])
  local nth = redis.call('LINDEX', log, digits(count - 1))
  if nth and nth + window >= now then
    return { i - 1, nth + window + 1 - now }
  end
end

for i, log in ipairs(KEYS) do
  local window = tonumber(ARGV[2 * i])
  redis.call('LPUSH', log, digits(now))
  redis.call('PEXPIRE', log, digits(window + 1000))
  -- Dropping up to two for each one added shrinks the log after a burst.
  for _ = 1, 2 do
    if redis.call('LINDEX', log, -1) + window >= now then break end
    redis.call('RPOP', log)
  end
end
return { 0, 0 }
