import { APPLIED, FULL } from '../engine.ts';

/** Starts the error that the script gives when one of its three keys was lost. */
export const NO_INDEX = 'NOINDEX';

/**
 * Runs a batch of operations inside Redis. Records live in a hash as "expiry:value" (0 is never), with one
 * sorted set for their order and one for their expiry. No key has a TTL, so the volatile eviction policies
 * cannot hand a budget back. The reply is the server's time, whether it is full, and then one reply for
 * each operation.
 */
export const SCRIPT = String.raw`
local records, order, expiry = KEYS[1], KEYS[2], KEYS[3]
local now, deadline = tonumber(ARGV[1]), tonumber(ARGV[2])
local call = redis.call

local time = call('TIME')
local replies = { time[1] * 1000 + math.floor(time[2] / 1000) }
-- The sender has given up and refused these calls, so they must not be charged.
if replies[1] > deadline then return replies end

-- Without its indexes, Redis would list no controls and no marks, and would prune nothing.
local function lacksExpiryIndex()
  if call('EXISTS', expiry) == 1 then return false end
  local sample = call('HSCAN', records, 0, 'COUNT', 20)[2]
  for at = 2, #sample, 2 do
    if string.sub(sample[at], 1, 2) ~= '0:' then return true end
  end
end
if call('HLEN', records) ~= call('ZCARD', order) or lacksExpiryIndex() then
  return redis.error_reply('${NO_INDEX} the index does not match the records. A running gateway rebuilds it.')
end

-- Redis applies maxmemory only to the first write of a script, so this write, which changes nothing, asks.
local asked = redis.pcall('ZADD', order, 'XX', 0, '')
local full = type(asked) == 'table' and string.find(asked.err, 'OOM') ~= nil
if full then call('HDEL', records, '') end
replies[2] = full and 1 or 0

local seen = {}

local function read(key)
  local record = seen[key]
  if not record then
    record = {}
    local stored = call('HGET', records, key)
    if stored then
      local colon = string.find(stored, ':', 1, true)
      local expires = string.sub(stored, 1, colon - 1)
      if expires == '0' or tonumber(expires) > now then
        record = { expires = expires, value = string.sub(stored, colon + 1) }
      end
    end
    seen[key] = record
  end
  return record
end

local function put(key, value, expiresAt)
  local expires = string.format('%d', expiresAt or 0)
  local new = call('HSET', records, key, expires .. ':' .. value) == 1
  if new then call('ZADD', order, '0', key) end
  if expiresAt then call('ZADD', expiry, expires, key) elseif not new then call('ZREM', expiry, key) end
  seen[key] = nil
end

local function delete(key)
  if call('HDEL', records, key) == 1 then call('ZREM', order, key) end
  call('ZREM', expiry, key)
  seen[key] = nil
end

local function deleteAll(keys)
  for _, key in ipairs(keys) do delete(key) end
  return #keys
end

local function bounds(prefix) return '[' .. prefix, '(' .. prefix .. '\127' end

local function holds(step)
  if step.op == 'expect' then return read(step.key).value == step.value end
  return step.op ~= 'add' or not step.max or (read(step.key).value or 0) + step.by <= step.max
end

local apply = {}
function apply.expect() end
function apply.delete(step) delete(step.key) end

function apply.put(step)
  local expires = step.keepLonger and step.expiresAt and tonumber(read(step.key).expires)
  if expires and (expires == 0 or expires > step.expiresAt) then return end
  put(step.key, step.value, step.expiresAt)
end

function apply.add(step)
  local record = read(step.key)
  local sum = (record.value or 0) + step.by
  if sum <= 0 then return delete(step.key) end
  if not record.value then return put(step.key, string.format('%d', sum), step.expiresAt) end
  record.value = string.format('%d', sum)
  call('HSET', records, step.key, record.expires .. ':' .. record.value)
end

function apply.trim(step)
  local from, to = bounds(step.prefix)
  local excess = call('ZLEXCOUNT', order, from, to) - step.keep
  if excess > 0 then deleteAll(call('ZRANGEBYLEX', order, from, to, 'LIMIT', 0, excess)) end
end

local perform = {}
function perform.get(operation) return read(operation.key).value or false end
function perform.count(operation) return call('ZLEXCOUNT', order, bounds(operation.prefix)) end

function perform.prune(operation)
  return deleteAll(call('ZRANGEBYSCORE', expiry, '-inf', ARGV[1], 'LIMIT', 0, operation.limit))
end

function perform.list(range)
  local command, from, to = 'ZRANGEBYLEX', bounds(range.prefix)
  if range.descending then command, from, to = 'ZREVRANGEBYLEX', to, from end
  if range.after then from = '(' .. range.after end
  local found = {}
  while #found < 2 * range.limit do
    local keys = call(command, order, from, to, 'LIMIT', 0, range.limit)
    for _, key in ipairs(keys) do
      local value = #found < 2 * range.limit and read(key).value
      if value then
        found[#found + 1] = key
        found[#found + 1] = value
      end
    end
    if #keys < range.limit then break end
    from = '(' .. keys[#keys]
  end
  return found
end

function perform.transact(operation)
  local grows, deletes = false, false
  for index, step in ipairs(operation.steps) do
    if not holds(step) then return index - 1 end
    grows = grows or step.op == 'put' or step.op == 'add'
    deletes = deletes or step.op == 'delete'
  end
  -- Runs and approvals end, and controls change, with a delete. All of that must work in a full Redis.
  if full and grows and not deletes then return ${FULL} end
  for _, step in ipairs(operation.steps) do apply[step.op](step) end
  return ${APPLIED}
end

for index, operation in ipairs(cjson.decode(ARGV[3])) do
  replies[index + 2] = perform[operation.op](operation)
end
return replies
`;

/** Indexes the records at one HSCAN cursor, and returns the next cursor. */
export const REINDEX = String.raw`
local records, order, expiry = KEYS[1], KEYS[2], KEYS[3]
local call, cursor = redis.call, ARGV[1]
-- A first write that frees memory lets the others through in a full Redis.
call('HDEL', records, '')
if call('ZCARD', order) > call('HLEN', records) then
  call('UNLINK', order, expiry)
  cursor = '0'
end
local cursor, found = unpack(call('HSCAN', records, cursor, 'COUNT', 500))
for at = 1, #found, 2 do
  local expires = string.match(found[at + 1], '^%d+')
  call('ZADD', order, '0', found[at])
  if expires ~= '0' then call('ZADD', expiry, expires, found[at]) end
end
return cursor
`;
