/** A site's rules, made ready for matching. */
import { type Captures, isPattern, Pattern, starMatcher } from "../../../model/workers/assets-patterns.ts";
import {
  type AssetRules,
  type HeaderChange,
  HTTPS,
  type Redirect,
} from "../../../model/workers/assets-rules.ts";

interface PlacedRedirect {
  redirect: Redirect;
  position: number;
}

export class Rules {
  readonly settings: Omit<AssetRules, "redirects" | "headers">;
  readonly #plain = new Map<string, PlacedRedirect>();
  readonly #patterns: (PlacedRedirect & { pattern: Pattern })[] = [];
  readonly #headers: { host: Pattern | undefined; path: Pattern; changes: HeaderChange[] }[];
  readonly #first: { isException: boolean; matches(path: string): boolean }[];

  constructor({ redirects, headers, ...settings }: AssetRules) {
    this.settings = settings;
    for (const [position, redirect] of redirects.entries()) {
      const { source } = redirect;
      if (isPattern(source)) this.#patterns.push({ redirect, position, pattern: new Pattern(source, "/") });
      else this.#plain.set(source, { redirect, position });
    }
    this.#headers = headers.map(({ pattern, changes }) => {
      const pathAt = pattern.startsWith(HTTPS) ? pattern.indexOf("/", HTTPS.length) : 0;
      const host = pathAt > 0 ? new Pattern(pattern.slice(HTTPS.length, pathAt), ".") : undefined;
      return { host, path: new Pattern(pattern.slice(pathAt), "/"), changes };
    });
    this.#first = (Array.isArray(settings.workerFirst) ? settings.workerFirst : [])
      .map((it) => ({ isException: it.startsWith("!"), matches: starMatcher(it.replace(/^!/, "")) }))
      .sort((a, b) => Number(b.isException) - Number(a.isException));
  }

  /** Who the patterns of `run_worker_first` give the path to, if any matches. An exception wins wherever it stands. */
  ownerOf(path: string): "worker" | "site" | undefined {
    const found = this.#first.find((it) => it.matches(path));
    return found && (found.isException ? "site" : "worker");
  }

  /** The first that matches. */
  redirectFor(path: string): { redirect: Redirect; captures: Captures } | undefined {
    const plain = this.#plain.get(path);
    const names = path.split("/");
    for (const { redirect, position, pattern } of this.#patterns) {
      if (plain && plain.position < position) break;
      const captures: Captures = new Map();
      if (pattern.matches(names, captures)) return { redirect, captures };
    }
    return plain && { redirect: plain.redirect, captures: new Map() };
  }

  /** All that match, in their order. */
  *headersFor({ hostname, pathname }: URL): Generator<{ changes: HeaderChange[]; captures: Captures }> {
    const [labels, names] = [hostname.split("."), pathname.split("/")];
    for (const { host, path, changes } of this.#headers) {
      const captures: Captures = new Map();
      if ((!host || host.matches(labels, captures)) && path.matches(names, captures))
        yield { changes, captures };
    }
  }
}
