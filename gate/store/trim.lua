-- Drops an actor's oldest results, down to ARGV[1] bytes. It follows records.lua.
-- Redis runs it even when it is full, because its first write is a deletion.

local before = result_bytes()
local count = trim_results(tonumber(ARGV[1]), 500) -- more would hold up other clients
return { count, before - result_bytes() }
