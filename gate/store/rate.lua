-- A caller's rate is a log like those of limit.lua, whose times may be up to a second
-- ahead: the calls of a lease count as made at its end. No time is more than a second later
-- than one that was added after it. Only the first release, beside this one, adds an earlier time at all.

local function time_at(log, index) return tonumber(redis.call('LINDEX', log, digits(index))) end

-- wait_for returns the milliseconds until fewer than count calls are in the window, or nil if that is so now.
local function wait_for(log, count, window)
  local nth = time_at(log, count - 1)
  if nth and nth + window >= now then return nth + window + 1 - now end
end

local function next_time(log, earliest) return digits(math.max(earliest, time_at(log, 0) or 0)) end

-- add_calls returns an error if Redis is full.
local function add_calls(log, window, times)
  local length = redis.pcall('LPUSH', log, unpack(times))
  if type(length) ~= 'number' then return length end
  redis.call('PEXPIRE', log, digits(window + 2000))
  -- Dropping two for each one added shrinks the log after a burst.
  local keep = length - 2 * #times
  if keep > 0 and time_at(log, keep) + window + 1000 < now then redis.call('LTRIM', log, 0, digits(keep - 1)) end
end

-- count_write lets the script of a write count it on the way. The log follows the script's own
-- keys, if there is one to count in, and then the last two arguments are its count and window.
local function count_write(log)
  if not log then return true end
  local count, window = tonumber(ARGV[#ARGV - 1]), tonumber(ARGV[#ARGV])
  return not wait_for(log, count, window) and not add_calls(log, window, { next_time(log, now) })
end

