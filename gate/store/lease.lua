-- Admits one call, or a lease of several. It follows rate.lua and give_back.lua, and returns
-- how many it admitted, with their time in the log or, if none, the milliseconds to wait.
local count, window, size, length, id = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7]), ARGV[8]

local wait = wait_for(log, count, window)
if wait then
  -- Another replica may be about to give calls back, which it does soon after its lease has ended.
  local given_back = tonumber(redis.call('ZRANGE', leases, '-1', '-1', 'WITHSCORES')[2] or 0) + 200
  return { 0, given_back > now and math.min(wait, given_back - now) or wait }
end

-- A lease must leave the caller at no more than half of its limit.
while size > 1 and wait_for(log, math.floor(count / 2) - size + 1, window + length) do
  size = math.floor(size / 2)
end
local time = next_time(log, size > 1 and now + length or now)
local times = {}
for i = 1, size do times[i] = time end
local full = add_calls(log, window, times)
if full then return full end

if size > 1 then
  redis.call('ZREMRANGEBYSCORE', leases, '-inf', digits(now - 5000))
  redis.call('ZADD', leases, time, id)
  redis.call('PEXPIRE', leases, '5000')
end
return { size, tonumber(time) }
