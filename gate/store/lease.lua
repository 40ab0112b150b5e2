-- Admits one call, or a lease of several. It follows rate.lua and give_back.lua, and returns
-- how many it admitted, with their time in the log or, if none, the milliseconds to wait.
local log, new_id = KEYS[1], ARGV[8]
local count, window, size, length = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])

local wait = wait_for(log, count, window)
if wait then return { 0, wait } end

-- A lease must leave the caller at no more than half of its limit.
while size > 1 and wait_for(log, math.floor(count / 2) - size + 1, window) do
  size = math.floor(size / 2)
end
local at = next_time(log, size > 1 and now + length or now)
local times = {}
for i = 1, size do times[i] = at end
if size > 1 then times[size] = at .. '.' .. new_id end
return add_calls(log, window, times) or { size, tonumber(at) }
