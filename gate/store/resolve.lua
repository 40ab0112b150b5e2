-- Records an operator's verdict on an unknown outcome. It follows records.lua.

local key, listed, ran = ARGV[1], ARGV[2], ARGV[3] == '1'
if redis.call('HGET', records, key) ~= listed then return 0 end

if ran then
  local fingerprint, holder = string.match(listed, '^1 %a+ (%S+) ([^ ,]*,?[^ ,]*)')
  redis.call('HSET', records, key, table.concat({ '1', 'done', fingerprint, holder, '0' }, ' '))
else
  drop(key)
end
return 1
