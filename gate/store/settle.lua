-- Records how an attempt ended. It follows attempt.lua. It returns 0 if the outcome
-- came too late, 1 if it is recorded, and 2 if it is recorded without its result.

local outcome, result, max_bytes = ARGV[8], ARGV[9], tonumber(ARGV[10])
local max_share = tonumber(ARGV[11])
local record = read()

-- has_room keeps results out of the last of Redis's memory. One of up to a kilobyte
-- takes little more than its record, and is not worth the cost of INFO.
local function has_room()
  if #result <= 1024 then return true end
  local info = redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then return true end
  local function number(name) return tonumber(string.match(info, '\n' .. name .. ':(%d+)') or 0) end
  local limit = number('maxmemory')
  return limit == 0 or number('used_memory') - number('mem_not_counted_for_evict') + #result <= max_share * limit
end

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
    if not has_room() then return 2 end
    redis.call('HSET', results, key, result)
    redis.call('ZADD', kept, digits(now), key)
    if redis.call('HINCRBY', results, 'bytes', digits(#result)) > max_bytes then trim_results(max_bytes, math.huge) end
    keep_both(results, kept)
  end
end
return 1
