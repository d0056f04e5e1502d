/** What the members have taken of each quota, in Redis. Nothing here outlives a few seconds without renewal. */
import type { Redis } from "ioredis";
import { z } from "zod";

const HOLD_MS = 5000;

const NOW = `local time = redis.call("TIME")
  local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

const HOLD = `${NOW}
  local member, kept, wanted, free = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
  local all = redis.call("HGETALL", KEYS[1])
  for i = 1, #all, 2 do
    local count, ends = string.match(all[i + 1], "(%d+) (%d+)")
    if tonumber(ends) < now then redis.call("HDEL", KEYS[1], all[i])
    elseif all[i] ~= member then free = free - count end
  end
  local held = math.max(kept, math.min(wanted, free))
  redis.call("HSET", KEYS[1], member, string.format("%d %d", held, now + ${HOLD_MS}))
  redis.call("PEXPIRE", KEYS[1], ${HOLD_MS})
  return held`;

const TAKE = `${NOW}
  local wanted, rate = tonumber(ARGV[1]), tonumber(ARGV[2])
  local last = redis.call("HMGET", KEYS[1], "tokens", "at")
  local tokens = math.min(rate, (last[1] or rate) + math.max(0, now - (last[2] or now)) * rate / 1000)
  local taken = math.min(wanted, math.floor(tokens))
  redis.call("HSET", KEYS[1], "tokens", tostring(tokens - taken), "at", string.format("%d", now))
  redis.call("PEXPIRE", KEYS[1], 1000)
  return taken`;

export interface Tallies {
  /** Has this member hold as many of `wanted` places as the others leave of `limit`, and at least `kept`. */
  hold(key: string, places: { kept: number; wanted: number; limit: number }): Promise<number>;
  /** Takes up to `wanted` tokens from a bucket that holds a second's worth. */
  take(key: string, wanted: number, perSecond: number): Promise<number>;
}

export function talliesIn(redis: Redis, member: string): Tallies {
  const run = async (script: string, key: string, ...args: (string | number)[]): Promise<number> =>
    z.int().parse(await redis.eval(script, 1, `loams:${key}`, ...args));
  return {
    hold: (key, { kept, wanted, limit }) => run(HOLD, `places:${key}`, member, kept, wanted, limit),
    take: (key, wanted, perSecond) => run(TAKE, `rate:${key}`, wanted, perSecond),
  };
}
