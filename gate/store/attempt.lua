-- One attempt's view of its record. It follows records.lua, and precedes claim.lua or settle.lua.

local key, token, lifetime = ARGV[1], ARGV[2], tonumber(ARGV[3])
-- earlier is a form that the call had under an earlier catalog, or repeats fingerprint.
local fingerprint, sent, earlier, origin = ARGV[4], ARGV[5], ARGV[6], ARGV[7]

-- read returns a record in a format from a later release as one that is unreadable.
local function read()
  local stored = redis.call('HGET', records, key)
  if not stored then return { state = 'free', new = true } end
  if tonumber(redis.call('ZSCORE', expiry, key) or now) < now then
    drop(key)
    return { state = 'free', new = true }
  end
  local state, print, holder, deadline = string.match(stored, '^1 (%a+) (%S+) (%S+) (%d+)$')
  if not state then return { state = 'unreadable' } end
  local record = { state = state, fingerprint = print, deadline = tonumber(deadline) }
  record.token, record.sent, record.origin = string.match(holder, '^([^,]*),?([^,]*),?([^,]*)')
  return record
end

local function same_call(record)
  for _, form in ipairs({ fingerprint, sent, earlier }) do
    if form == record.fingerprint or form == record.sent then return true end
  end
  return false
end

-- keep_both has two keys outlive a new record. The second is never older than the first. They
-- get a minute to spare, so that most calls need not write their expiry again.
local function keep_both(first, second)
  if redis.call('PTTL', second) >= lifetime then return end
  local ttl = digits(lifetime + math.min(lifetime, 60000))
  redis.call('PEXPIRE', first, ttl)
  redis.call('PEXPIRE', second, ttl)
end

-- write replaces a record. It keeps the origin of the first attempt that may have run.
local function write(record, state, deadline, ttl)
  local from = origin
  if state == 'done' or state == 'free' then
    from = ''
  elseif record.origin and record.origin ~= '' then
    from = record.origin
  end
  local holder = table.concat({ token, sent == fingerprint and '' or sent, from }, ',')
  redis.call('HSET', records, key, table.concat({ '1', state, fingerprint, holder, digits(deadline) }, ' '))
  redis.call('ZADD', expiry, digits(now + ttl), key)
  keep_both(records, expiry)
end

