/** Hides secrets in text. It guards against accidents: code that holds a value can always disguise it. */
import { KIB, LIMITS } from "./limits.ts";

export const REDACTED = "[redacted]";

/** Ends a log line that was longer than is kept. */
export const CUT_MARK = "… (cut)";

/** Hiding anything shorter would garble ordinary words. */
export const LEAST_REDACTED = 6;

/** Values are looked for in pieces, so the time that a text takes depends on neither their number nor their size. */
const PIECE = 32;
const MOST_ENCODED = 8 * KIB;

export class Redactor {
  /** Each is counted, since values may share one. */
  readonly #pieces = new Map<string, number>();
  readonly #heads = new Map<string, number>();

  constructor(values: Iterable<string> = []) {
    for (const value of values) this.add(value);
  }

  get isEmpty(): boolean {
    return this.#pieces.size === 0;
  }

  add(value: string): void {
    this.#count(value, 1);
  }

  /** Undoes one `add`. */
  remove(value: string): void {
    this.#count(value, -1);
  }

  redact(text: string): string {
    if (this.isEmpty) return text;
    const hasMark = text.endsWith(CUT_MARK);
    const body = hasMark ? text.slice(0, -CUT_MARK.length) : text;
    // A line that was cut may end in the start of a piece, which can't be told from other text.
    const isCut = hasMark || text.length === LIMITS.logLineLength + 1;
    const kept = isCut ? body.length - (PIECE - 1) : body.length;
    let result = "";
    let hiddenTo = -1;
    for (let at = 0; at < kept; at++) {
      const end = this.#endOfPiece(body, at, hiddenTo);
      if (end === undefined) continue;
      if (at > hiddenTo) result += body.slice(Math.max(0, hiddenTo), at) + REDACTED;
      hiddenTo = end;
    }
    return result + body.slice(Math.max(0, hiddenTo), Math.max(0, kept)) + (isCut ? CUT_MARK : "");
  }

  /** Of the longest piece that starts at `at`, if that is past `hiddenTo`. */
  #endOfPiece(text: string, at: number, hiddenTo: number): number | undefined {
    if (!this.#heads.has(text.slice(at, at + LEAST_REDACTED))) return undefined;
    const least = Math.max(at + LEAST_REDACTED, hiddenTo + 1);
    for (let end = Math.min(text.length, at + PIECE); end >= least; end--)
      if (this.#pieces.has(text.slice(at, end))) return end;
    return undefined;
  }

  #count(value: string, by: number): void {
    if (value.length < LEAST_REDACTED) return;
    for (const piece of [...formsOf(value)].flatMap(piecesOf)) {
      tally(this.#pieces, piece, by);
      tally(this.#heads, piece.slice(0, LEAST_REDACTED), by);
    }
  }
}

function tally(counts: Map<string, number>, key: string, by: number): void {
  const count = (counts.get(key) ?? 0) + by;
  if (count > 0) counts.set(key, count);
  else counts.delete(key);
}

/** The ways in which programs commonly print a value. */
function formsOf(value: string): Set<string> {
  const plain = [value, ...value.split("\n").map((line) => line.trim())];
  const escaped = plain.flatMap((text) => {
    const json = JSON.stringify(text).slice(1, -1);
    // In an object Node's console leaves double quotes as they are, and may escape single ones.
    const inspected = json.replaceAll('\\"', '"');
    return [json, inspected, inspected.replaceAll("'", "\\'")];
  });
  if (value.length > MOST_ENCODED) return new Set([...plain, ...escaped]);
  const inUrls = [encodeURIComponent(value.toWellFormed()), `${new URLSearchParams({ "": value })}`.slice(1)];
  return new Set([...plain, ...escaped, ...inUrls, ...base64Of(Buffer.from(value))]);
}

/** By itself, and at each of the three offsets that it can have in a longer text, such as `user:password`. */
function base64Of(bytes: Buffer): string[] {
  const within = [0, 1, 2].map((skipped) => {
    const rest = bytes.subarray(skipped);
    return rest.toString("base64").slice(0, Math.floor((rest.length * 4) / 3));
  });
  const forUrls = within.map((text) => text.replaceAll("+", "-").replaceAll("/", "_"));
  return [bytes.toString("base64"), ...within, ...forUrls];
}

/** The last piece overlaps the one before, so that it is no shorter. */
function piecesOf(form: string): string[] {
  if (form.length < LEAST_REDACTED) return [];
  return Array.from({ length: Math.ceil(form.length / PIECE) }, (_, i) =>
    form.slice(0, (i + 1) * PIECE).slice(-PIECE),
  );
}
