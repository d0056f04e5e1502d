/**
 * Collections for what every call enters and leaves again.
 *
 * A `Map` or `Set` with such traffic keeps replacing its table, and V8 puts each new table in the generation of the last.
 * So after one full collection they are all old garbage, which holds on to calls that are long over and makes each
 * young collection ten times as slow. These start afresh now and then, in the young generation.
 */

/** With this many deletions beyond its size, the copy costs each of them next to nothing. */
const RENEW_AFTER = 64;

export class TransientMap<Key, Value> {
  #map = new Map<Key, Value>();
  #deletions = 0;

  get size(): number {
    return this.#map.size;
  }

  has(key: Key): boolean {
    return this.#map.has(key);
  }

  get(key: Key): Value | undefined {
    return this.#map.get(key);
  }

  set(key: Key, value: Value): void {
    this.#map.set(key, value);
  }

  delete(key: Key): boolean {
    if (!this.#map.delete(key)) return false;
    if (++this.#deletions < RENEW_AFTER + this.#map.size) return true;
    this.#map = new Map(this.#map);
    this.#deletions = 0;
    return true;
  }

  clear(): void {
    if (this.#map.size > 0) this.#map = new Map();
  }

  /** Like the next, it must not outlast a deletion. */
  values(): MapIterator<Value> {
    return this.#map.values();
  }

  entries(): MapIterator<[Key, Value]> {
    return this.#map.entries();
  }
}

export class TransientSet<Member> extends TransientMap<Member, Member> {
  add(member: Member): void {
    this.set(member, member);
  }
}
