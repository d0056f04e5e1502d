import type { Artifact } from "../../model/artifact.ts";
import {
  CATALOGUE_FILE,
  CONTENTS_FILE,
  checkCatalogue,
  fileAt,
  keyAt,
  keyOf,
  RECORD_BYTES,
  type SiteFile,
  type Span,
} from "../../model/static-site.ts";
import { parseRules, RULES_FILE } from "../../model/workers/assets-rules.ts";
import { RunnerError } from "../runner.ts";
import { MOST_CACHED_BYTES, type Pieces, type Stored } from "./pieces.ts";
import type { RuleCache } from "./workers/rule-cache.ts";
import type { ThreadShares } from "./workers/thread-shares.ts";
import type { Assets } from "./workers/verdict.ts";

const RECORDS_PER_READ = 1024;

/** What all sites of a server have in common. */
export interface Commons {
  pieces: Pieces;
  ruleCache: RuleCache;
  shares: ThreadShares;
}

/** A site where it lies in the store. This holds a few numbers, however many files the site has. */
export class StoredSite {
  readonly isSpa: boolean;
  readonly #commons: Commons;
  readonly #stored: Stored;
  readonly #catalogue: Span;
  readonly #contents: Span;
  readonly #rules: Span | undefined;

  constructor(commons: Commons, org: string, { digest, index, files, spans }: Artifact) {
    const records = files.get(CATALOGUE_FILE);
    const catalogue = spans.get(CATALOGUE_FILE);
    const contents = spans.get(CONTENTS_FILE);
    if (!index.site || !records || !catalogue || !contents)
      throw new RunnerError("Unsupported", "its artifact is not a static site", { started: false });
    checkCatalogue(records, contents.length);
    if (index.site.rules) parseRules(files.get(RULES_FILE) ?? new Uint8Array());
    this.#rules = index.site.rules && spans.get(RULES_FILE);
    this.isSpa = index.site.spa;
    this.#commons = commons;
    this.#stored = { org, digest };
    this.#catalogue = catalogue;
    this.#contents = contents;
  }

  /** Undefined unless the site holds a Worker's assets. */
  async assets(): Promise<Assets | undefined> {
    if (!this.#rules) return undefined;
    const { ruleCache, shares } = this.#commons;
    return {
      rules: await ruleCache.get(this.#stored, this.#rules),
      find: (path) => this.find(path.slice(1)),
      matching: (url, work) => shares.spend(this.#stored.org, work, url),
    };
  }

  async find(path: string): Promise<SiteFile | undefined> {
    const key = keyOf(path);
    let low = 0;
    let high = this.#catalogue.length / RECORD_BYTES;
    while (low < high) {
      const middle = (low + high) >>> 1;
      const position = middle % RECORDS_PER_READ;
      const records = await this.#recordsFrom(middle - position);
      const found = keyAt(records, position);
      if (found === key) return fileAt(records, position, this.#contents.length);
      if (found < key) low = middle + 1;
      else high = middle;
    }
    return undefined;
  }

  /** `part` counts from the start of `whole`, which is one of a file's spans. */
  async *read(whole: Span, part: Span, signal: AbortSignal): AsyncGenerator<Uint8Array> {
    if (part.length === 0) return;
    const start = this.#contents.start + whole.start;
    if (whole.length > MOST_CACHED_BYTES) {
      yield* this.#commons.pieces.stream(
        this.#stored,
        { start: start + part.start, length: part.length },
        signal,
      );
    } else {
      const piece = await this.#commons.pieces.get(this.#stored, { start, length: whole.length });
      yield piece.subarray(part.start, part.start + part.length);
    }
  }

  #recordsFrom(position: number): Promise<Buffer> {
    const skipped = position * RECORD_BYTES;
    const length = Math.min(RECORDS_PER_READ * RECORD_BYTES, this.#catalogue.length - skipped);
    return this.#commons.pieces.get(this.#stored, { start: this.#catalogue.start + skipped, length });
  }
}
