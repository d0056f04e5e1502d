/**
 * The patterns of `_headers`, `_redirects` and `run_worker_first`. A tenant writes them and the gateway runs them, so a
 * match takes time in proportion to the text and the pattern together, whatever either holds.
 */
import { LIMITS } from "../limits.ts";

const SPLAT = "splat";
const WILDCARD = /(\*|:[A-Za-z]\w*)/;
const PLACEHOLDER = /:[A-Za-z]\w*/g;
/** Only a part with several wildcards has to be searched. Hundreds of rules may, so a longer one matches none. */
const MOST_SEARCHED = 1024;

export type Captures = Map<string, string>;

/** Literals with a wildcard between each two. `*` takes any text, and `:name` one character or more. */
interface Glob {
  literals: string[];
  wildcards: string[];
}

export function isPattern(text: string): boolean {
  return WILDCARD.test(text);
}

export function patternProblem(text: string): string | undefined {
  const names = globOf(text).wildcards.map(nameOf);
  if (names.length > LIMITS.assetPlaceholders)
    return `has more than ${LIMITS.assetPlaceholders} placeholders`;
  const twice = names.find((name, i) => names.indexOf(name) < i);
  if (twice === SPLAT) return 'has more than one "*" or ":splat"; use placeholders for the others';
  return twice && `has the placeholder ":${twice}" twice`;
}

/** For a pattern with any number of `*` and no placeholders. */
export function starMatcher(pattern: string): (text: string) => boolean {
  const literals = pattern.split("*");
  const glob = { literals, wildcards: literals.slice(1).map(() => "*") };
  return (text) => matchGlob(glob, text, new Map());
}

/** Of a path or a host. A placeholder stays within one part of it, and the one `*` may span several. */
export class Pattern {
  readonly #separator: string;
  readonly #parts: (string | Glob)[];
  readonly #splat: { at: number; opening: Glob; closing: Glob } | undefined;

  constructor(text: string, separator: "/" | ".") {
    const parts = text.split(separator);
    const at = parts.findIndex((part) => part.includes("*"));
    const [before, after] = parts[at]?.split("*") ?? [];
    this.#separator = separator;
    this.#parts = parts.map((part) => (isPattern(part) ? globOf(part) : part));
    this.#splat = at < 0 ? undefined : { at, opening: globOf(`${before}*`), closing: globOf(`*${after}`) };
  }

  /** Takes the text split at the separator, and adds to `captures`. */
  matches(given: readonly string[], captures: Captures): boolean {
    const splat = this.#splat;
    const surplus = given.length - this.#parts.length;
    if (surplus < 0 || (surplus > 0 && !splat)) return false;
    return this.#parts.every((part, i) => {
      const text = given[splat && i > splat.at ? i + surplus : i] ?? "";
      if (typeof part === "string") return part === text;
      const last = i === splat?.at ? (given[i + surplus] ?? "") : text;
      if (part.wildcards.length > 1 && Math.max(text.length, last.length) > MOST_SEARCHED) return false;
      if (i !== splat?.at || surplus === 0) return matchGlob(part, text, captures);
      if (!matchGlob(splat.opening, text, captures)) return false;
      const first = captures.get(SPLAT);
      if (!matchGlob(splat.closing, last, captures)) return false;
      captures.set(
        SPLAT,
        [first, ...given.slice(i + 1, i + surplus), captures.get(SPLAT)].join(this.#separator),
      );
      return true;
    });
  }
}

/** Puts captures where their names stand. Undefined if that would come to over `most` characters. */
export function fill(template: string, captures: Captures, most: number): string | undefined {
  let length = 0;
  const filled = template.replace(PLACEHOLDER, (word) => {
    // The longest that the word starts with, so that text may follow a name at once.
    let name = "";
    for (const known of captures.keys())
      if (known.length > name.length && word.startsWith(known, 1)) name = known;
    if (name === "") return word;
    const value = captures.get(name) ?? "";
    length += value.length;
    return length > most ? "" : value + word.slice(1 + name.length);
  });
  return length > most || filled.length > most ? undefined : filled;
}

function globOf(text: string): Glob {
  const pieces = text.split(WILDCARD);
  return { literals: pieces.filter((_, i) => i % 2 === 0), wildcards: pieces.filter((_, i) => i % 2 === 1) };
}

function nameOf(wildcard: string): string {
  return wildcard === "*" ? SPLAT : wildcard.slice(1);
}

/** Each literal is put as far right as it goes. That finds a match if there is one, and the greedy one at that. */
function matchGlob({ literals, wildcards }: Glob, text: string, captures: Captures): boolean {
  const [first = ""] = literals;
  const last = literals.at(-1) ?? "";
  if (wildcards.length === 0) return text === first;
  if (!text.startsWith(first) || !text.endsWith(last)) return false;
  let end = text.length - last.length;
  for (let i = wildcards.length - 1; i >= 0; i--) {
    const wildcard = wildcards[i] ?? "";
    const literal = literals[i] ?? "";
    const latest = wildcard === "*" ? end : end - 1;
    const at = i === 0 ? 0 : lastPlaceOf(literal, text, latest);
    if (at < 0 || at + literal.length > latest) return false;
    captures.set(nameOf(wildcard), text.slice(at + literal.length, end));
    end = at;
  }
  return true;
}

/** Where `literal` last starts and still ends by `end`. Knuth-Morris-Pratt, since `lastIndexOf` can be quadratic. */
function lastPlaceOf(literal: string, text: string, end: number): number {
  const { length } = literal;
  if (length === 0) return end;
  if (length > end) return -1;
  const codes = new Uint16Array(length);
  const borders = new Uint16Array(length);
  for (let i = 0; i < length; i++) codes[i] = literal.charCodeAt(length - 1 - i);
  for (let i = 1; i < length; i++) borders[i] = advance(codes, borders, borders[i - 1] ?? 0, codes[i] ?? 0);
  for (let at = end - 1, matched = 0; at >= 0; at--) {
    matched = advance(codes, borders, matched, text.charCodeAt(at));
    if (matched === length) return at;
  }
  return -1;
}

/** How many of `codes` are matched after one more character. */
function advance(codes: Uint16Array, borders: Uint16Array, before: number, code: number): number {
  let matched = before;
  while (matched > 0 && codes[matched] !== code) matched = borders[matched - 1] ?? 0;
  return codes[matched] === code ? matched + 1 : 0;
}
