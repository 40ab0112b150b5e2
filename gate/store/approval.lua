-- One actor's requests for approval.
--
--   records  hash: NAME -> "1 STATE EXPIRES KEPT TAGS LOCKS TOKEN KEY DECISION"
--   pending  sorted set, of all actors: "NAME LOCKS" by when an undecided request expires
--   request  hash, of one request: what was asked, encrypted under its id
--
-- STATE is pending, approved, denied or used. NAME is a digest of the request's id, and
-- LOCKS are that id, encrypted under each of some secrets. TAGS identify the call, under
-- the same secrets. TOKEN names the try that made the request, or that used it. KEY is
-- a digest of that try's idempotency key, if the call can be sent again under it. The
-- record is then KEPT past the time when it EXPIRES. DECISION is encrypted under the
-- id. A part that is absent is "-". A record in any other format approves nothing.
local records, pending, request = KEYS[1], KEYS[2], KEYS[3]
local step, name, token = ARGV[1], ARGV[2], ARGV[3]

local function parse(field, stored)
  local r = { name = field }
  r.state, r.expires, r.kept, r.tags, r.locks, r.token, r.key, r.decision =
    string.match(stored or '', '^1 (%a+) (%d+) (%d+) (%S+) (%S+) (%S+) (%S+) (%S+)$')
  r.expires, r.kept = tonumber(r.expires or 0), tonumber(r.kept or 0)
  return r
end

local function keep_until(key, expires)
  redis.call('PEXPIRE', key, digits(math.max(redis.call('PTTL', key), expires - now, 1)))
end

local function write(r)
  redis.call('HSET', records, r.name, table.concat({ '1', r.state, digits(r.expires), digits(r.kept), r.tags, r.locks, r.token, r.key, r.decision }, ' '))
  keep_until(records, math.max(r.expires, r.kept))
end

local function reply(word, r) return { word, digits(r.expires - now), r.locks, r.decision } end

-- live returns the records that have not expired, and deletes the others.
local function live()
  local all, found = redis.call('HGETALL', records), {}
  for i = 1, #all, 2 do
    local r = parse(all[i], all[i + 1])
    if math.max(r.expires, r.kept) > now then
      table.insert(found, r)
    elseif r.state then
      redis.call('HDEL', records, r.name)
    end
  end
  return found
end

local function shares_tag(r, tags)
  for tag in string.gmatch(tags, '[^,]+') do
    if string.find(r.tags, tag, 1, true) then return true end
  end
  return false
end

if step == 'ask' then
  local known_tags, tags, locks, summary, arguments = ARGV[4], ARGV[5], ARGV[6], ARGV[7], ARGV[8]
  local lifetime, max_pending = tonumber(ARGV[9]), tonumber(ARGV[10])
  local key, key_lifetime, resending = ARGV[11], tonumber(ARGV[12]), ARGV[13] == '1'

  local same, undecided, soonest = {}, 0, nil
  for _, r in ipairs(live()) do
    if r.state == 'pending' then
      undecided = undecided + 1
      if not soonest or r.expires < soonest.expires then soonest = r end
    end
    -- The Redis client may send one try twice, and so does a wait for replicas.
    local own = r.token == token or resending and key ~= '-' and r.key == key
    if shares_tag(r, known_tags) and (r.state ~= 'used' or own) then same[r.state] = r end
  end

  local granted = same.used or same.approved
  if granted then
    if granted.state == 'approved' then
      granted.state, granted.token, granted.key = 'used', token, key
    elseif granted.token ~= token then
      granted.token = '-' -- Once the call has been sent again, no try can give the approval back.
    end
    if key ~= '-' then granted.kept = now + key_lifetime end
    write(granted)
    return reply('claimed', granted)
  elseif same.denied then
    return reply('denied', same.denied)
  elseif same.pending and same.pending.token ~= token and same.pending.token ~= '-' then
    return reply('pending', same.pending)
  elseif same.pending then -- nobody has been told of it yet
    same.pending.token = token
    write(same.pending)
    return reply('asked', same.pending)
  elseif undecided >= max_pending then
    return reply('full', soonest)
  end

  local r = { name = name, state = 'pending', expires = now + lifetime, kept = 0, tags = tags, locks = locks, token = token, key = '-', decision = '-' }
  redis.call('HSET', request, 'summary', summary, 'arguments', arguments)
  keep_until(request, r.expires)
  write(r)
  redis.call('ZREMRANGEBYSCORE', pending, '-inf', digits(now))
  redis.call('ZADD', pending, digits(r.expires), name .. ' ' .. locks)
  keep_until(pending, r.expires)
  return reply('asked', r)

elseif step == 'undo' then
  for _, r in ipairs(live()) do
    if r.token == token then
      if r.state == 'used' then r.state = 'approved' end
      r.token, r.key, r.kept = '-', '-', 0
      write(r)
    end
  end
  return { 'undone' }

elseif step == 'void' then
  redis.call('HDEL', records, name)
  return { 'voided' }
end

local r = parse(name, redis.call('HGET', records, name))
if r.expires <= now then return { 'missing' } end
if step == 'decide' and r.state == 'pending' then
  r.state, r.decision, r.expires, r.token = ARGV[4], ARGV[5], now + tonumber(ARGV[6]), '-'
  write(r)
  keep_until(request, r.expires)
  redis.call('ZREM', pending, name .. ' ' .. r.locks)
end
return reply(r.state, r)
