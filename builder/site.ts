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
import { compress, isCompressible } from "./compress.ts";
import type { Builder } from "./function-build.ts";
import { siteFiles } from "./site-files.ts";

export const buildSite: Builder = async ({ root }, _name, { dir = "", spa }) => {
  const sources = siteFiles(root, dir);
  if (spa && !sources.has(INDEX_PAGE))
    throw new LoamsError("VALIDATION_ERROR", `spa = true needs an ${INDEX_PAGE} in ${JSON.stringify(dir)}`);
  const sizes = new Map(sources.values().map(({ from, size }) => [from, size]));
  checkSize(
    dir,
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
    checkSize(dir, total);
    pieces.push(bytes);
    spansByDigest.set(digest, span);
    return span;
  };

  const files = new Map<string, SiteFile>();
  for (const [path, { from }] of sources) {
    const content = readFileSync(from);
    const digest = sha256(content);
    const { br, gzip } = isCompressible(path, content.length) ? await compress(content, digest) : {};
    files.set(path, {
      tag: sha256([digest, br && sha256(br), gzip && sha256(gzip)].join()),
      spans: {
        identity: store(content, digest),
        br: br ? store(br) : NO_SPAN,
        gzip: gzip ? store(gzip) : NO_SPAN,
      },
    });
  }

  const index = indexWith({ site: { spa: spa ?? !sources.has(NOT_FOUND_PAGE) } });
  const parts = new Map([
    [CATALOGUE_FILE, packCatalogue(files)],
    [CONTENTS_FILE, Buffer.concat(pieces)],
  ]);
  return { bytes: packArtifact(index, parts), log: [], inputs: new Set(sizes.keys()) };
};

function checkSize(dir: string, bytes: number): void {
  if (bytes <= LIMITS.appArtifactBytes) return;
  const problem = `comes to over ${LIMITS.appArtifactBytes / MIB} MiB with its compressed copies`;
  throw new LoamsError("PAYLOAD_TOO_LARGE", `${JSON.stringify(dir)} ${problem}; split it into several sites`);
}
