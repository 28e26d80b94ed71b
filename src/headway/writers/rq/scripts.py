"""The Lua that moves a user's job in RQ, with the bookkeeping that RQ's own moves have.

rq:rl:<key>                   hash   a rate limit's `concurrency`; rq:rl-keys lists the keys
rq:rl:<key>:allowed           zset   the jobs that hold its slots
rq:rl:<key>:rate_limited      zset   the jobs that wait for one
rq:job:<id>:dependents        set    the deferred jobs that wait for this one
rq:job::<id>:dependencies     set    what a deferred job waits for; the colon is doubled in RQ

KEYS holds the job's hash. ARGV begins with the namespace, the queue, the job's id, and the time
in seconds and as RQ writes it.
"""

MAX_DEPENDENTS = 1000

_COMMON = """
local rq, queue, id, now, stamp = unpack(ARGV)
local job, failed = KEYS[1], rq .. ':failed:' .. queue
local function hash(of) return rq .. ':job:' .. of end

local function limit_of(of)
    local key, most = unpack(
        redis.call('HMGET', hash(of), 'rate_limit_key', 'rate_limit_concurrency'))
    most = tonumber(most) or 0
    if key and key ~= '' and most > 0 then return rq .. ':rl:' .. key, most, key end
end

local function push(of)
    local origin, front = unpack(redis.call('HMGET', hash(of), 'origin', 'enqueue_at_front'))
    redis.call(front == '1' and 'LPUSH' or 'RPUSH', rq .. ':queue:' .. origin, of)
    redis.call('SADD', rq .. ':queues', rq .. ':queue:' .. origin)
    redis.call('HSET', hash(of), 'status', 'queued', 'enqueued_at', stamp)
end

local function fill_slots(limit)
    local most = tonumber(redis.call('HGET', limit, 'concurrency')) or 0
    while redis.call('ZCARD', limit .. ':allowed') < most do
        local first = redis.call('ZPOPMIN', limit .. ':rate_limited')[1]
        if not first then return end
        local origin, status = unpack(redis.call('HMGET', hash(first), 'origin', 'status'))
        if origin and status == 'rate_limited' then
            push(first)
            redis.call('ZADD', limit .. ':allowed', math.floor(now), first)
        end
    end
end

local function enqueue(of)
    local limit, most, key = limit_of(of)
    if not limit then return push(of) end
    redis.call('SADD', rq .. ':rl-keys', key)
    redis.call('HSET', limit, 'concurrency', most)
    redis.call('ZADD', limit .. ':rate_limited', now, of)
    redis.call('HSET', hash(of), 'status', 'rate_limited')
    fill_slots(limit)
end
"""

# Whoever removes the id owns the job: a worker that has popped it leaves nothing to remove.
# One that has not run since its release is not the job that was named.
# Returns 1 if it moved the job, 0 if that is out of reach, or the reason why it must not.
QUARANTINE = (
    _COMMON
    + f"local most_dependents = {MAX_DEPENDENTS}"
    + """
local kept_until, reason, attempts, traceback = unpack(ARGV, 6)
local status, started, ended, webhooks =
    unpack(redis.call('HMGET', job, 'status', 'started_at', 'ended_at', 'webhooks'))
local limit, dependents = limit_of(id), job .. ':dependents'
local place = ({
    queued = rq .. ':queue:' .. queue,
    scheduled = rq .. ':scheduled:' .. queue,
    rate_limited = limit and limit .. ':rate_limited',
})[status]
if not place or (started or '') .. (ended or '') == '' then return 0 end
if string.find(webhooks or '', '"job_status": "failed"', 1, true) then return 'webhook' end
if redis.call('SCARD', dependents) > most_dependents then return 'dependents' end

local was_failed = redis.call('ZSCORE', failed, id)
redis.call('ZADD', failed, kept_until, id)
local taken = status == 'queued' and redis.pcall('LREM', place, -1, id)
    or redis.pcall('ZREM', place, id)
if taken ~= 1 then
    if not was_failed then redis.call('ZREM', failed, id) end
    return taken
end
redis.call('HSET', job, 'status', 'failed', 'ended_at', stamp,
    'headway_reason', reason, 'headway_attempts', attempts)
redis.call('PERSIST', job)
redis.call('PERSIST', dependents)
redis.call('XADD', rq .. ':results:' .. id, 'MAXLEN', 10, '*', 'type', 2, 'exc_string', traceback)

local function waits_for_more(of)
    for _, other in ipairs(redis.call('SMEMBERS', hash(':' .. of) .. ':dependencies')) do
        local its = redis.call('HGET', hash(other), 'status')
        if its and its ~= 'finished' and its ~= 'failed' then return true end
    end
end
for _, each in ipairs(redis.call('SMEMBERS', dependents)) do
    local its, allows, origin, ttl = unpack(
        redis.call('HMGET', hash(each), 'status', 'allow_dependency_failures', 'origin', 'ttl'))
    if its == 'deferred' and allows == '1' and origin and not waits_for_more(each) then
        enqueue(each)
        redis.call('ZREM', rq .. ':deferred:' .. origin, each)
        redis.call('SREM', dependents, each)
        if (tonumber(ttl) or 0) > 0 then redis.call('EXPIRE', hash(each), ttl) end
    end
end
if limit then
    redis.call('ZREM', limit .. ':allowed', id)
    fill_slots(limit)
end
return 1
"""
)

# With a new `created_at`, neither the source nor the SDK adds its old attempts to the new.
RELEASE = (
    _COMMON
    + """
local status, retries = unpack(redis.call('HMGET', job, 'status', 'headway_retries_left'))
if not redis.call('ZSCORE', failed, id) or (status ~= 'failed' and status ~= 'stopped') then
    return 0
end
redis.call('LLEN', rq .. ':queue:' .. queue)
redis.call('HDEL', job, 'enqueue_at_front')
redis.call('HSET', job, 'origin', queue, 'created_at', stamp, 'enqueued_at', stamp)
enqueue(id)
if retries then redis.call('HSET', job, 'retries_left', retries) end
redis.call('HDEL', job, 'started_at', 'ended_at', 'worker_name', 'exc_info', 'number_of_retries',
    'headway_reason', 'headway_attempts', 'headway_retries_left')
redis.call('PERSIST', job)
redis.call('PERSIST', job .. ':dependents')
return redis.call('ZREM', failed, id)
"""
)
