/** Arbitraries of ways to spoil what is valid. Each gives plain data, so that a failing case can be read and shrunk. */
import * as fc from "fast-check";

const place = fc.noBias(fc.nat());

/** Where to cut a stream. */
export const cuts = fc.array(place, { maxLength: 12 });

export function cutAt(bytes, places) {
  const ends = [0, ...places.map((at) => at % (bytes.length + 1)), bytes.length].sort((a, b) => a - b);
  return ends.slice(1).map((end, i) => bytes.subarray(ends[i], end));
}

/** Lengths at their edges in either byte order and as varints, and what is no UTF-8. */
const ODD_BYTES = [
  ...["00", "ff", "0000", "ffff", "00000000", "ffffffff", "7fffffff", "ffffff7f", "00040001"],
  ...["ffffffff0f", "ffffffffffffffffff01", "8080808080808080808080"],
  ...["c080", "eda080", "f4908080", "efbbbf", "0d"],
];
const oddBytes = fc.constantFrom(...ODD_BYTES);

export const byteDamage = fc.array(
  fc.oneof(
    fc.record({ at: place, flip: fc.nat(7) }),
    fc.record({ at: place, overwrite: oddBytes }),
    fc.record({ at: place, insert: oddBytes }),
    fc.record({ at: place, remove: fc.constantFrom(1, 2, 4, 30, Number.POSITIVE_INFINITY) }),
    fc.record({ at: place, repeat: fc.integer({ min: 1, max: 40 }), times: fc.constantFrom(2, 3, 2000) }),
  ),
  { minLength: 1, maxLength: 3 },
);

/** `landmarks` are where the format has its heads. Half of the damage goes just behind one. */
export function damaged(valid, damage, landmarks = []) {
  return damage.reduce((bytes, { at: given, flip, overwrite, insert, remove, repeat, times }) => {
    const landmark = given % 2 === 0 ? landmarks[(given >> 8) % landmarks.length] : undefined;
    const at = (landmark === undefined ? given >> 1 : landmark + ((given >> 1) % 48)) % (bytes.length + 1);
    const spliced = (length, ...parts) =>
      Buffer.concat([bytes.subarray(0, at), ...parts, bytes.subarray(at + length)]);
    if (flip !== undefined) return spliced(1, Buffer.of(bytes[at] ^ (1 << flip)));
    if (overwrite) return spliced(overwrite.length / 2, Buffer.from(overwrite, "hex"));
    if (insert) return spliced(0, Buffer.from(insert, "hex"));
    return remove ? spliced(remove) : spliced(0, ...Array(times).fill(bytes.subarray(at, at + repeat)));
  }, Buffer.from(valid));
}

export const oddName = fc.constantFrom(
  ...["__proto__", "constructor", "toString", "hasOwnProperty", "length", "then"],
  ...[
    "",
    ".",
    "..",
    "../x",
    "/etc/x",
    "a/b",
    "a\\b",
    "a\0b",
    "a\nb",
    " ",
    "%2e%2e",
    "a--b",
    "É",
    "e\u0301",
    "\u202e",
  ],
  "n".repeat(100_000),
);

const oddValue = fc.oneof(
  oddName,
  fc.constantFrom(0, -1, 1.5, 2 ** 53 - 1, 1e308, Number.NaN, true, new Date(0), [], {}, [[]], [{}]),
  oddName.map((name) => ({ [name]: 1 })),
);

export const documentDamage = fc.array(
  fc.oneof(
    fc.record({ at: place, value: oddValue }),
    fc.record({ at: place, rename: oddName }),
    fc.record({ at: place, borrow: place }),
    fc.record({ at: place, nest: fc.constantFrom(1, 40, 200), inLists: fc.boolean() }),
    fc.record({ at: place, copies: fc.constantFrom(0, 2, 300) }),
  ),
  { minLength: 1, maxLength: 3 },
);

/** Changes members at any depth of a copy. `borrow` puts another member's value there, which is often nearly right. */
export function damagedDocument(valid, damage) {
  const document = structuredClone(valid);
  for (const { at, value, rename, borrow, nest, inLists, copies } of damage) {
    const members = [...membersOf(document)];
    if (members.length === 0) break;
    const [owner, key] = members[at % members.length];
    const old = owner[key];
    const put = (name, it) =>
      Object.defineProperty(owner, name, { value: it, enumerable: true, writable: true, configurable: true });
    if (value !== undefined) put(key, structuredClone(value));
    else if (borrow !== undefined)
      put(key, structuredClone(Reflect.get(...members[borrow % members.length])));
    else if (nest)
      put(
        key,
        Array.from({ length: nest }).reduce((it) => (inLists ? [it] : { a: it }), old),
      );
    else if (Array.isArray(owner)) owner.splice(key, 1, ...Array(copies ?? 0).fill(old));
    else {
      delete owner[key];
      const names = Array.from({ length: copies ?? 0 }, (_, i) => `${key.slice(0, 30)}${i}`);
      for (const name of rename === undefined ? names : [rename]) put(name, old);
    }
    // Copies of copies, or of a long name, would be megabytes that only the limit on a file's size gets to see.
    if (copies > 2 && JSON.stringify(old).length > 2000) return valid;
    if (copies > 2) break;
  }
  return document;
}

function* membersOf(owner) {
  if (typeof owner !== "object" || owner === null) return;
  for (const key of Object.keys(owner)) {
    yield [owner, key];
    yield* membersOf(owner[key]);
  }
}
