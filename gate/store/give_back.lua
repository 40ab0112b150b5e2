-- Ends a lease, and takes its unused calls out of the caller's log.
--
--   leases  sorted set: the id of each open lease, by its end
--
-- The Redis client may send a script twice, and only the first finds the id.
local log, leases = KEYS[1], KEYS[2]
local old_id, old_time, unused = ARGV[1], ARGV[2], ARGV[3]
if old_id ~= '' and redis.call('ZREM', leases, old_id) == 1 and unused ~= '0' then
  redis.call('LREM', log, unused, old_time)
end

