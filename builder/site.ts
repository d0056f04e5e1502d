import { readFileSync } from "node:fs";
import { indexWith, packArtifact } from "../model/artifact.ts";
import { sha256 } from "../model/digest.ts";
import { LoamsError } from "../model/errors.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import {
  CATALOGUE_FILE,
  CONTENTS_FILE,
  INDEX_PAGE,
  NO_SPAN,
  NOT_FOUND_PAGE,
  packCatalogue,
  type SiteFile,
  type Span,
} from "../model/static-site.ts";
import { RULES_FILE } from "../model/workers/assets-rules.ts";
import { compress, isCompressible } from "./compress.ts";
import type { Builder } from "./function-build.ts";
import { type Source, siteFiles } from "./site-files.ts";

export const buildSite: Builder = async ({ root }, _name, { dir = "", spa }) => {
  const sources = siteFiles(root, dir);
  if (spa && !sources.has(INDEX_PAGE))
    throw new LoamsError("VALIDATION_ERROR", `spa = true needs an ${INDEX_PAGE} in ${JSON.stringify(dir)}`);
  const bytes = await packSite(sources, { shownAs: dir, spa: spa ?? !sources.has(NOT_FOUND_PAGE) });
  return { bytes, log: [], inputs: new Set(sources.values().map(({ from }) => from)) };
};

interface PackOptions {
  shownAs: string;
  spa: boolean;
  /** Of a Worker's assets. */
  rules?: Uint8Array;
  compresses?(path: string): boolean;
}

export async function packSite(
  sources: ReadonlyMap<string, Source>,
  { shownAs, spa, rules, compresses = () => true }: PackOptions,
): Promise<Uint8Array> {
  const sizes = new Map(sources.values().map(({ from, size }) => [from, size]));
  checkSize(
    shownAs,
    sizes.values().reduce((sum, size) => sum + size, 0),
  );

  const pieces: Uint8Array[] = [];
  const spansByDigest = new Map<string, Span>();
  let total = 0;
  /** Bytes that are there already are not stored again. */
  const store = (bytes: Uint8Array, digest = sha256(bytes)): Span => {
    const known = spansByDigest.get(digest);
    if (known) return known;
    const span = { start: total, length: bytes.length };
    total += bytes.length;
    checkSize(shownAs, total);
    pieces.push(bytes);
    spansByDigest.set(digest, span);
    return span;
  };

  const files = new Map<string, SiteFile>();
  for (const [path, { from }] of sources) {
    const content = readFileSync(from);
    const digest = sha256(content);
    const { br, gzip } =
      compresses(path) && isCompressible(path, content.length) ? await compress(content, digest) : {};
    files.set(path, {
      tag: sha256([digest, br && sha256(br), gzip && sha256(gzip)].join()),
      spans: {
        identity: store(content, digest),
        br: br ? store(br) : NO_SPAN,
        gzip: gzip ? store(gzip) : NO_SPAN,
      },
    });
  }

  const index = indexWith({ site: { spa, ...(rules && { rules: true }) } });
  const parts = new Map([
    [CATALOGUE_FILE, packCatalogue(files)],
    [CONTENTS_FILE, Buffer.concat(pieces)],
  ]);
  if (rules) parts.set(RULES_FILE, rules);
  return packArtifact(index, parts);
}

function checkSize(dir: string, bytes: number): void {
  if (bytes <= LIMITS.appArtifactBytes) return;
  const problem = `comes to over ${LIMITS.appArtifactBytes / MIB} MiB with its compressed copies`;
  throw new LoamsError("PAYLOAD_TOO_LARGE", `${JSON.stringify(dir)} ${problem}; split it into several sites`);
}
