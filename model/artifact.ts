import { unzipSync, zipSync } from "fflate";
import { z } from "zod";
import { App, TREE_FILE } from "./app.ts";
import { sha256 } from "./digest.ts";
import { LoamsError, messageOf } from "./errors.ts";
import { LIMITS, MIB } from "./limits.ts";
import { parseJsonAs, table } from "./problems.ts";
import type { Contract } from "./settings.ts";

const INDEX_FILE = "artifact.json";

/** A file in the one flat folder that an artifact unpacks to. */
const FILE_NAME = /^[a-z0-9][a-z0-9._-]{0,99}$/;

/** The file names of the bundles. Each has a source map beside it, with `.map` added. */
export const BUNDLE = { workerd: "workerd.mjs", node: "node.mjs" } as const;
export type Engine = keyof typeof BUNDLE;

/** The behaviour of workerd that new builds ask for. */
const COMPATIBILITY_DATE = "2026-12-08";

const ArtifactIndex = table({
  format: z.literal(1),
  /** Pins workerd's behaviour, so that a newer server runs this build as it ran before. */
  compatibilityDate: z.iso.date(),
  /** For each engine that has no bundle, the reason. */
  unsupported: table({ node: z.string().max(1000).optional() }),
  /** Only for the contract `http-port`. */
  app: App.optional(),
  /** Only for the contract `static`. */
  site: table({}).optional(),
});
export type ArtifactIndex = z.infer<typeof ArtifactIndex>;

/** The index of a new build. */
export function indexWith(
  fields: Partial<Pick<ArtifactIndex, "unsupported" | "app" | "site">>,
): ArtifactIndex {
  return { format: 1, compatibilityDate: COMPATIBILITY_DATE, unsupported: {}, ...fields };
}

export function contractOf({ app, site }: ArtifactIndex): Contract {
  if (app) return "http-port";
  return site ? "static" : "fetch";
}

/** A function's immutable build. */
export interface Artifact {
  /** The SHA-256 of the packed bytes, which is the function's version. */
  readonly digest: string;
  readonly index: ArtifactIndex;
  readonly files: ReadonlyMap<string, Uint8Array>;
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
    const files = unzip(bytes);
    const index = parseJsonAs(ArtifactIndex, new TextDecoder().decode(files.get(INDEX_FILE)), INDEX_FILE);
    files.delete(INDEX_FILE);
    checkSize(index, bytes);
    const missing = filesNeeded(index).find((name) => !files.has(name));
    if (missing) throw new Error(`it has no ${missing}`);
    return { digest: sha256(bytes), index, files };
  } catch (error) {
    if (error instanceof LoamsError && error.code === "PAYLOAD_TOO_LARGE") throw error;
    throw new LoamsError("VALIDATION_ERROR", `Not a Loams artifact: ${messageOf(error)}`);
  }
}

function filesNeeded({ app, site, unsupported }: ArtifactIndex): string[] {
  if (app) return app.start ? [TREE_FILE] : [];
  if (site) return [];
  return unsupported.node === undefined ? [BUNDLE.workerd, BUNDLE.node] : [BUNDLE.workerd];
}

/** Takes only stored entries that together fit in the archive, so nothing expands. */
function unzip(bytes: Uint8Array): Map<string, Uint8Array> {
  let count = 0;
  let total = 0;
  const entries = unzipSync(bytes, {
    filter: ({ name, size, compression }) => {
      count += 1;
      total += size;
      if (count > LIMITS.artifactFiles) throw new Error(`it has more than ${LIMITS.artifactFiles} files`);
      if (!FILE_NAME.test(name))
        throw new Error(`${JSON.stringify(name.slice(0, 100))} is no plain file name`);
      if (compression !== 0 || total > bytes.length)
        throw new Error("its entries must be stored uncompressed");
      return true;
    },
  });
  return new Map(Object.entries(entries));
}
