import type { BurstObstacle } from "../../model/burst.ts";
import { LIMITS } from "../../model/limits.ts";
import { type Placement, placementKey } from "../../model/revision.ts";
import { type SeriesWindow, STEPS } from "../../model/series.ts";
import { functionsOf, leftOut, type SiteChange, type SiteFunction } from "../../model/site.ts";
import type { Outcome } from "../outcome.ts";
import type { Cell } from "./series.ts";
import { addCall, count, emptyTally, merged, type Tally } from "./tally.ts";

const SLOT_MS = 5000;
const SLOTS_KEPT = 3_600_000 / SLOT_MS;

/** By site, and then by function. */
type Slot = Map<string, Map<string, Tally>>;

/**
 * The last hour's calls that began on this server, each filed under the time of its end. Time comes first, so that
 * old figures go a slot at once, as new ones come, and an idle function costs nothing.
 */
export class RecentCalls {
  readonly #slots = new Map<number, Slot>();
  /** Of each function that is served, and so of none that is only being tested. */
  readonly #siteKeys = new Map<string, string>();
  readonly #mostTallies: number;
  #tallies = 0;

  constructor(mostTallies: number = LIMITS.seriesTallies) {
    this.#mostTallies = mostTallies;
  }

  add(outcome: Outcome): void {
    const tally = this.#tallyOf(outcome.fn, outcome.endedAt);
    if (tally) addCall(tally, outcome);
  }

  addObstacle(fn: SiteFunction, obstacle: BurstObstacle, now: number): void {
    const tally = this.#tallyOf(fn, now);
    if (tally) count(tally.refused, obstacle);
  }

  /** A function that a deployment drops keeps its past. A site that has no heir is of a deleted project. */
  serve({ gone, come }: SiteChange): void {
    for (const { key } of functionsOf(gone)) this.#siteKeys.delete(key);
    for (const site of come) {
      const siteKey = placementKey(site);
      for (const { key } of site.functions) this.#siteKeys.set(key, siteKey);
    }
    for (const siteKey of leftOut(gone, come, placementKey).map(placementKey)) {
      for (const slot of this.#slots.values()) {
        this.#tallies -= slot.get(siteKey)?.size ?? 0;
        slot.delete(siteKey);
      }
    }
  }

  cellsOf(placement: Placement, { from, step_ms }: SeriesWindow): Cell[] {
    const siteKey = placementKey(placement);
    const stepOf = ([index]: [number, Slot]): number => Math.floor((index * SLOT_MS - from) / step_ms);
    return [...Map.groupBy(this.#slots, stepOf)].flatMap(([step, slots]) => {
      if (step < 0 || step >= STEPS) return [];
      const named = slots.flatMap(([, slot]) => [...(slot.get(siteKey) ?? [])]);
      return Array.from(
        Map.groupBy(named, ([name]) => name),
        ([name, own]) => ({ function: name, step, tally: merged(own.map(([, tally]) => tally)) }),
      );
    });
  }

  #tallyOf({ key, revision }: SiteFunction, at: number): Tally | undefined {
    const siteKey = this.#siteKeys.get(key);
    if (siteKey === undefined) return undefined;
    const index = Math.floor(at / SLOT_MS);
    return (
      this.#slots.get(index)?.get(siteKey)?.get(revision.function) ??
      this.#open(index, siteKey, revision.function)
    );
  }

  #open(index: number, siteKey: string, name: string): Tally | undefined {
    if (!this.#makeRoom(index)) return undefined;
    const slot: Slot = this.#slots.get(index) ?? new Map();
    const tally = emptyTally();
    this.#slots.set(
      index,
      slot.set(siteKey, (slot.get(siteKey) ?? new Map<string, Tally>()).set(name, tally)),
    );
    this.#tallies += 1;
    return tally;
  }

  /** False if the slot itself has taken all the room. */
  #makeRoom(index: number): boolean {
    if (!this.#slots.has(index))
      for (const other of this.#slots.keys()) if (Math.abs(index - other) >= SLOTS_KEPT) this.#drop(other);
    while (this.#tallies >= this.#mostTallies) {
      const others = [...this.#slots.keys()].filter((other) => other !== index);
      if (others.length === 0) return false;
      this.#drop(Math.min(...others));
    }
    return true;
  }

  #drop(index: number): void {
    for (const tallies of this.#slots.get(index)?.values() ?? []) this.#tallies -= tallies.size;
    this.#slots.delete(index);
  }
}
