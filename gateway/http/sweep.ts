/**
 * Each chunk of a body is a new buffer that is soon garbage. V8 hardly counts those, and lets some 64 MB of them
 * pile up. A collection of the young generation frees them, and takes well under a millisecond.
 */
import { collectGarbage } from "../../model/collector.ts";
import { MIB } from "../../model/limits.ts";

const SWEEP_EVERY_BYTES = 8 * MIB;

let unswept = 0;

export function notePassed(bytes: number): void {
  unswept += bytes;
  if (unswept < SWEEP_EVERY_BYTES) return;
  unswept = 0;
  collectGarbage({ type: "minor" });
}
