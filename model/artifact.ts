import { unzipSync, zipSync } from "fflate";
import { z } from "zod";
import { App, TREE_FILE } from "./app.ts";
import { COMPONENT_FILE } from "./component.ts";
import { sha256 } from "./digest.ts";
import { LoamsError, messageOf } from "./errors.ts";
import { LIMITS, MIB } from "./limits.ts";
import { parseJsonAs, table } from "./problems.ts";
import type { Contract } from "./settings.ts";
import { CATALOGUE_FILE, CONTENTS_FILE, type Span, StaticSite } from "./static-site.ts";
import { RULES_FILE } from "./workers/assets-rules.ts";
import { WorkerCode } from "./workers/worker.ts";

const INDEX_FILE = "artifact.json";

/** A file in the one flat folder that an artifact unpacks to. */
const FILE_NAME = /^[a-z0-9][a-z0-9._-]{0,99}$/;

/** A zip's local file header, which the entry's name, an extra field and its bytes follow. */
const ENTRY_HEAD = { bytes: 30, nameLengthAt: 26, extraLengthAt: 28 };

const OUT_OF_PLACE = "its entries must lie one after another";

/** The file names of the bundles. Each has a source map beside it, with `.map` added. */
export const BUNDLE = { workerd: "workerd.mjs", node: "node.mjs" } as const;
export type Engine = keyof typeof BUNDLE;

/** The behaviour of workerd that new builds ask for. */
export const COMPATIBILITY_DATE = "2026-12-08";

const ArtifactIndex = table({
  format: z.literal(1),
  /** Pins workerd's behaviour, so that a newer server runs this build as it ran before. */
  compatibilityDate: z.iso.date(),
  /** For each engine that has no bundle, the reason. */
  unsupported: table({ node: z.string().max(1000).optional() }),
  /** Only for the contract `http-port`. */
  app: App.optional(),
  /** Only for the contract `static`. */
  site: StaticSite.optional(),
  /** Only for a `fetch` function that comes from a Wrangler config. */
  worker: WorkerCode.optional(),
  /** Only for the contract `wasi-http`. */
  component: z.literal(true).optional(),
});
export type ArtifactIndex = z.infer<typeof ArtifactIndex>;

/** The index of a new build. */
export function indexWith(fields: Partial<Omit<ArtifactIndex, "format">>): ArtifactIndex {
  return { format: 1, compatibilityDate: COMPATIBILITY_DATE, unsupported: {}, ...fields };
}

export function contractOf({ app, site, component }: ArtifactIndex): Contract {
  if (component) return "wasi-http";
  if (app) return "http-port";
  return site ? "static" : "fetch";
}

/** A function's immutable build. */
export interface Artifact {
  /** The SHA-256 of the packed bytes, which is the function's version. */
  readonly digest: string;
  readonly index: ArtifactIndex;
  /** Views of the packed bytes. */
  readonly files: ReadonlyMap<string, Uint8Array>;
  /** Where each file lies in the packed bytes. */
  readonly spans: ReadonlyMap<string, Span>;
}

/** Packs an uncompressed zip whose bytes depend on the contents alone. */
export function packArtifact(index: ArtifactIndex, files: ReadonlyMap<string, Uint8Array>): Uint8Array {
  const entries = [...files, [INDEX_FILE, new TextEncoder().encode(JSON.stringify(index))] as const];
  entries.sort(([a], [b]) => (a < b ? -1 : 1));
  // Zip stores local time, so a date given in local time packs the same in every zone.
  const bytes = zipSync(Object.fromEntries(entries), { level: 0, mtime: new Date(2000, 0, 1, 12) });
  checkSize(index, bytes);
  return bytes;
}

function checkSize(index: ArtifactIndex, { length }: Uint8Array): void {
  const most = contractOf(index) === "fetch" ? LIMITS.artifactBytes : LIMITS.appArtifactBytes;
  if (length <= most) return;
  const size = `${Math.ceil(length / MIB)} MiB, over the limit of ${most / MIB} MiB`;
  throw new LoamsError("PAYLOAD_TOO_LARGE", `the artifact is ${size}`);
}

export function unpackArtifact(bytes: Uint8Array): Artifact {
  try {
    const spans = spansIn(bytes);
    const viewOf = ({ start, length }: Span) =>
      new Uint8Array(bytes.buffer, bytes.byteOffset + start, length);
    const files = new Map(spans.entries().map(([name, span]) => [name, viewOf(span)]));
    const index = parseJsonAs(ArtifactIndex, new TextDecoder().decode(files.get(INDEX_FILE)), INDEX_FILE);
    files.delete(INDEX_FILE);
    spans.delete(INDEX_FILE);
    checkSize(index, bytes);
    const missing = filesNeeded(index).find((name) => !files.has(name));
    if (missing) throw new Error(`it has no ${missing}`);
    return { digest: sha256(bytes), index, files, spans };
  } catch (error) {
    if (error instanceof LoamsError && error.code === "PAYLOAD_TOO_LARGE") throw error;
    throw new LoamsError("VALIDATION_ERROR", `Not a Loams artifact: ${messageOf(error)}`);
  }
}

function filesNeeded({ app, site, worker, component, unsupported }: ArtifactIndex): string[] {
  if (component) return [COMPONENT_FILE];
  if (app) return app.start ? [TREE_FILE] : [];
  if (site) return [CATALOGUE_FILE, CONTENTS_FILE, ...(site.rules ? [RULES_FILE] : [])];
  const bundles = unsupported.node === undefined ? [BUNDLE.workerd, BUNDLE.node] : [BUNDLE.workerd];
  return [...bundles, ...(worker?.modules ?? []).map(({ file }) => file)];
}

/**
 * Takes only stored entries that lie one after another, so nothing expands. fflate reads the zip's directory, but it
 * would copy each entry and does not say where one lies, so that is taken from the entry's own head.
 */
function spansIn(bytes: Uint8Array): Map<string, Span> {
  const zip = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const spans = new Map<string, Span>();
  let count = 0;
  let at = 0;
  unzipSync(bytes, {
    filter: ({ name, size, compression }) => {
      if (++count > LIMITS.artifactFiles) throw new Error(`it has more than ${LIMITS.artifactFiles} files`);
      if (!FILE_NAME.test(name))
        throw new Error(`${JSON.stringify(name.slice(0, 100))} is no plain file name`);
      if (compression !== 0) throw new Error("its entries must be stored uncompressed");
      const nameAt = at + ENTRY_HEAD.bytes;
      if (nameAt > zip.length) throw new Error(OUT_OF_PLACE);
      const nameEnd = nameAt + zip.readUInt16LE(at + ENTRY_HEAD.nameLengthAt);
      const start = nameEnd + zip.readUInt16LE(at + ENTRY_HEAD.extraLengthAt);
      at = start + size;
      if (zip.toString("latin1", nameAt, nameEnd) !== name || at > zip.length) throw new Error(OUT_OF_PLACE);
      spans.set(name, { start, length: size });
      return false;
    },
  });
  return spans;
}
