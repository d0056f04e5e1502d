import { LRUCache } from "lru-cache";
import { sha256 } from "../../model/digest.ts";
import { MIB } from "../../model/limits.ts";
import { Redactor } from "../../model/redactor.ts";
import { type Placement, placementKey } from "../../model/revision.ts";

/** Of one org, so that none can push out another's. */
const MOST_SIZE = 4 * MIB;
const ENTRY_SIZE = 256;

type Seen = LRUCache<string, { place: string; value: string }>;

/** The values that have been handed out, to hide them in logs. An old one stays: an instance may still hold it. */
export class SeenValues {
  readonly #byOrg = new Map<string, Seen>();
  readonly #redactors = new Map<string, Redactor>();

  add(placement: Placement, value: string): void {
    const seen = this.#byOrg.get(placement.org) ?? this.#newSeen();
    this.#byOrg.set(placement.org, seen);
    const place = placementKey(placement);
    const key = `${place}/${sha256(value)}`;
    if (seen.get(key)) return;
    const redactor = this.#redactors.get(place) ?? new Redactor();
    redactor.add(value);
    this.#redactors.set(place, redactor);
    seen.set(key, { place, value }, { size: ENTRY_SIZE + value.length });
  }

  redact(placement: Placement, text: string): string {
    return this.#redactors.get(placementKey(placement))?.redact(text) ?? text;
  }

  #newSeen(): Seen {
    return new LRUCache({
      maxSize: MOST_SIZE,
      dispose: ({ place, value }) => {
        const redactor = this.#redactors.get(place);
        redactor?.remove(value);
        if (redactor?.isEmpty) this.#redactors.delete(place);
      },
    });
  }
}
