/** What a URL means in a site. No path here reaches a file system: each is only looked up in the catalogue. */
import { extname } from "node:path/posix";
import commonTypes from "mime/lite";
import { INDEX_PAGE, NOT_FOUND_PAGE } from "../../model/static-site.ts";

/** If the site has `file`, it is the answer with that status, or the reason to redirect. */
export type Candidate =
  { file: string; status: 200 | 404; isFallback?: true } | { file: string; redirect: string };

export interface Wanted {
  /** Decoded, and without the empty one that a last slash leaves. */
  names: string[];
  hasLastSlash: boolean;
}

/** Undefined if the percent-encoding is not that of UTF-8. The path is empty for a path URL's bare prefix. */
export function parsePath(path: string): Wanted | undefined {
  const hasLastSlash = path.endsWith("/");
  const names = path.split("/").slice(1, hasLastSlash ? -1 : undefined);
  try {
    return { names: names.map(decodeURIComponent), hasLastSlash };
  } catch {
    return undefined;
  }
}

/** In the order in which they are tried. */
export function* candidatesFor(wanted: Wanted, isSpa: boolean, accept = ""): Generator<Candidate> {
  // A redirect is made only of such names, encoded anew, so it can't be read as leading to another host.
  if (wanted.names.every((name) => !/^\.{0,2}$|\//.test(name))) yield* ownCandidates(wanted);
  if (isSpa && isPage(wanted, accept)) yield { file: INDEX_PAGE, status: 200, isFallback: true };
  yield { file: NOT_FOUND_PAGE, status: 404, isFallback: true };
}

function ownCandidates({ names, hasLastSlash }: Wanted): Candidate[] {
  const path = names.join("/");
  const url = names.map((name) => `/${encodeURIComponent(name)}`).join("");
  if (path === "")
    return [hasLastSlash ? { file: INDEX_PAGE, status: 200 } : { file: INDEX_PAGE, redirect: "/" }];
  if (hasLastSlash) {
    return [
      { file: `${path}/${INDEX_PAGE}`, status: 200 },
      { file: `${path}.html`, redirect: url },
    ];
  }
  return [
    { file: path, status: 200 },
    { file: `${path}.html`, status: 200 },
    { file: `${path}/${INDEX_PAGE}`, redirect: `${url}/` },
  ];
}

/** A dot alone does not make an asset: `/users/ada.lovelace` is a page when a browser goes there. */
function isPage({ names, hasLastSlash }: Wanted, accept: string): boolean {
  if (names.some((name) => name.startsWith("."))) return false;
  const extension = hasLastSlash ? "" : extname(names.at(-1) ?? "");
  if (extension === "") return true;
  const type = commonTypes.getType(extension);
  return type === null ? accept.toLowerCase().includes("text/html") : type === "text/html";
}
