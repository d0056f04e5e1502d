import { lookup } from "node:dns/promises";
import { LRUCache } from "lru-cache";
import { Serial } from "../model/serial.ts";

const ANSWER_KEPT_MS = 5000;

export type Resolver = (hostname: string) => Promise<{ address: string; family: number }[]>;

export const systemResolver: Resolver = (hostname) => lookup(hostname, { all: true });

/**
 * Gives each org one lookup at a time. The system's resolver runs on two threads, so an org
 * whose names are slow to answer could otherwise hold up everyone's.
 */
export function resolverByOrg(resolve: Resolver): (org: string) => Resolver {
  const turns = new Serial();
  const answers = new LRUCache<string, ReturnType<Resolver>>({ max: 10_000, ttl: ANSWER_KEPT_MS });
  return (org) => (hostname) => {
    const key = `${org}/${hostname}`;
    const known = answers.get(key);
    if (known) return known;
    const answer = turns.run(org, () => resolve(hostname));
    answers.set(key, answer);
    answer.catch(() => answers.delete(key));
    return answer;
  };
}
