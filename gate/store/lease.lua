-- Admits one call, or a lease of several. It follows rate.lua, and returns how many
-- it admitted, with their time in the log or, if none, the milliseconds to wait.
local log, id = KEYS[1], ARGV[5]
local count, window, size, length = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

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
