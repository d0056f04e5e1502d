/** How many calls an instance may hold, and which instances a node keeps. */
import { KIB, LIMITS, MIB } from "../../model/limits.ts";

/** A call that waits on an upstream holds four descriptors, and workerd exits when it has none left. */
const DESCRIPTORS_PER_CALL = 4;
const SPARE_DESCRIPTORS = 64;
/** About three times what such a call holds, since the heap grows well past its live data. */
const BYTES_PER_CALL = 256 * KIB;

/** What an instance is taken to need until it can be measured. */
export const NEW_INSTANCE_BYTES = 16 * MIB;

/** And each further member of a packed one. */
export const NEW_MEMBER_BYTES = 4 * MIB;

/** A pack is kept or evicted whole, so it must be a small part of the node. */
export function packCapacity(nodeBytes: number): number {
  return Math.min(LIMITS.packedFunctions, Math.max(2, Math.floor(nodeBytes / 4 / NEW_MEMBER_BYTES)));
}

/** An instance's memory limit. With the sum of its members' limits, what fits alone also fits among others. */
export function memoryMbOf(limitsMb: readonly number[], nodeBytes: number): number {
  const sum = limitsMb.reduce((total, mb) => total + mb, 0);
  return Math.max(...limitsMb, Math.min(sum, Math.floor(nodeBytes / MIB)));
}

export function callCapacity(memoryMb: number, descriptors: number): number {
  const byDescriptors = (descriptors - SPARE_DESCRIPTORS) / DESCRIPTORS_PER_CALL;
  return Math.max(1, Math.floor(Math.min(byDescriptors, (memoryMb * MIB) / BYTES_PER_CALL)));
}

export interface Tenancy {
  org: string;
  bytes: number;
  /** Undefined while it has calls. */
  idleForMs: number | undefined;
  mostIdleMs: number;
  /** How many instances it counts as, if not one. */
  weight?: number;
}

function weightOf(all: readonly Tenancy[]): number {
  return all.reduce((sum, it) => sum + (it.weight ?? 1), 0);
}

/** Those idle for too long, then the longest idle until the rest fit. A busy one is never chosen. */
export function evictions<T extends Tenancy>(
  all: readonly T[],
  room: { bytes: number; instances: number },
): { evicted: T[]; fits: boolean } {
  let bytes = all.reduce((sum, it) => sum + it.bytes, 0);
  let weight = weightOf(all);
  const evicted: T[] = [];
  const fits = (): boolean => bytes <= room.bytes && weight <= room.instances;
  const isOverdue = (it: T): boolean => (it.idleForMs ?? -1) >= it.mostIdleMs;
  const firstToGo = (a: T, b: T): number =>
    Number(isOverdue(b)) - Number(isOverdue(a)) || (b.idleForMs ?? -1) - (a.idleForMs ?? -1);
  for (const it of all.toSorted(firstToGo)) {
    if (it.idleForMs === undefined || (!isOverdue(it) && fits())) break;
    evicted.push(it);
    bytes -= it.bytes;
    weight -= weightOf([it]);
  }
  return { evicted, fits: fits() };
}

/**
 * For a node that is full of busy instances: the one to stop so that `asker` can start another.
 * It is the largest of the org that holds most, if that is more than an equal share and `asker` holds less.
 */
export function displaced<T extends Tenancy>(
  all: readonly T[],
  asker: string,
  room: { bytes: number; instances: number },
): T | undefined {
  const byOrg = Map.groupBy(all, (it) => it.org);
  const equalShare = 1 / new Set([asker, ...byOrg.keys()]).size;
  const shareOf = (held: T[] = []): number =>
    Math.max(held.reduce((sum, it) => sum + it.bytes, 0) / room.bytes, weightOf(held) / room.instances);
  const [most = []] = [...byOrg.values()].sort((a, b) => shareOf(b) - shareOf(a));
  if (shareOf(most) <= equalShare || shareOf(byOrg.get(asker)) >= equalShare) return undefined;
  return most.toSorted((a, b) => b.bytes - a.bytes)[0];
}

/** Left to itself V8 sizes its heap for the machine, and would pass the limit before it collects garbage. */
export function heapFlags(memoryMb: number): string[] {
  const semiSpaceMb = Math.min(16, Math.max(1, Math.floor(memoryMb / 32)));
  return [`--max-old-space-size=${Math.floor(memoryMb * 0.75)}`, `--max-semi-space-size=${semiSpaceMb}`];
}
