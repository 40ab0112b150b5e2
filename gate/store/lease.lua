-- Admits one call, or a lease of several, or gives back the rest of a lease. It follows rate.lua.
local log, step = KEYS[1], ARGV[1]

-- The last call of a lease has the lease's id as its fraction of a millisecond. The
-- Redis client may send a script twice, and only the first finds that one.
if step == 'give_back' then
  local time, id, unused = ARGV[2], ARGV[3], tonumber(ARGV[4])
  if redis.call('LREM', log, 1, time .. '.' .. id) == 1 and unused > 1 then
    redis.call('LREM', log, digits(unused - 1), time)
  end
  return {}
end

local count, window, size, length, id = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
local wait = wait_for(log, count, window)
if wait then return { 0, wait } end

-- A lease must leave the caller at no more than half of its limit.
while size > 1 and wait_for(log, math.floor(count / 2) - size + 1, window) do
  size = math.floor(size / 2)
end
local time = next_time(log, size > 1 and now + length or now)
local times = {}
for i = 1, size do times[i] = time end
if size > 1 then times[size] = time .. '.' .. id end
return add_calls(log, window, times) or { size, tonumber(time) }
