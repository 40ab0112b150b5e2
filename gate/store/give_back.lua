-- Takes the unused calls of a lease out of a caller's log. The lease's last call has the lease's id as its
-- fraction of a millisecond. The Redis client may send a script twice, and only the first finds that call.
local time, id, unused = ARGV[1], ARGV[2], tonumber(ARGV[3])
if unused > 0 and redis.call('LREM', KEYS[1], '1', time .. '.' .. id) == 1 and unused > 1 then
  redis.call('LREM', KEYS[1], tostring(unused - 1), time)
end

