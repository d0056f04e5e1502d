/** Which file a path means under `html_handling` and `not_found_handling`. Paths here are decoded and start with "/". */
import { INDEX_PAGE, NOT_FOUND_PAGE, type SiteFile } from "../../../model/static-site.ts";
import type { HtmlHandling, NotFoundHandling } from "../../../model/workers/assets.ts";

/** Each costs a lookup, and a request may name thousands. */
const MOST_FOLDERS_SEARCHED = 32;
const MOST_LENGTH_SEARCHED = 1024;

export type Find = (path: string) => Promise<SiteFile | undefined>;

export interface Page {
  name: string;
  file: SiteFile;
  status: 200 | 404;
  /** The path that it is served at. A request by any other is redirected there. */
  home: string;
}

/** The endings that follow a stem: of a file to look for, and of that file's home. */
type Step = readonly [file: string, home: string];

const FOLDER = `/${INDEX_PAGE}`;
const HTML = ".html";
const ENDINGS = ["/index", FOLDER, "/", HTML] as const;
type Ending = (typeof ENDINGS)[number];

const itself = (ending: string): Step => [ending, ending];

/** By the path's ending, in the order in which they are tried. Those under "" follow for every path, as its own stem. */
// biome-ignore format: a table
const STEPS: Record<HtmlHandling, Partial<Record<Ending | "", Step[]>>> = {
  "auto-trailing-slash": {
    "/index": [itself("/index"), [FOLDER, "/"], [HTML, ""]],
    [FOLDER]: [[FOLDER, "/"], [HTML, ""]],
    "/": [[FOLDER, "/"], [HTML, ""]],
    [HTML]: [[HTML, ""], [FOLDER, "/"]],
    "": [itself(""), [HTML, ""], [FOLDER, "/"]],
  },
  "force-trailing-slash": {
    "/index": [itself("/index"), [FOLDER, "/"], [HTML, "/"]],
    [FOLDER]: [[FOLDER, "/"], [HTML, "/"]],
    "/": [[FOLDER, "/"], [HTML, "/"]],
    [HTML]: [[HTML, "/"], itself(HTML), [FOLDER, "/"]],
    "": [itself(""), [HTML, "/"], [FOLDER, "/"]],
  },
  "drop-trailing-slash": {
    "/index": [itself("/index"), [HTML, ""], [FOLDER, ""]],
    [FOLDER]: [[FOLDER, ""], itself(FOLDER), [HTML, ""]],
    "/": [[HTML, ""], [FOLDER, ""]],
    [HTML]: [[HTML, ""], itself(HTML), [FOLDER, ""]],
    "": [itself(""), [HTML, ""], [FOLDER, ""]],
  },
  none: { "": [itself("")] },
};

function placesFor(path: string, html: HtmlHandling): { name: string; home: string }[] {
  const ending = ENDINGS.find((it) => path.endsWith(it) && path !== `/${HTML}`);
  const from = (stem: string, steps: Step[] = []) =>
    steps.map(([file, home]) => ({ name: stem + file, home: stem + home || "/" }));
  const own = ending ? from(path.slice(0, -ending.length), STEPS[html][ending]) : [];
  return [...own, ...from(path, STEPS[html][""])];
}

export async function pageAt(path: string, html: HtmlHandling, find: Find): Promise<Page | undefined> {
  for (const { name, home } of placesFor(path, html)) {
    const file = await find(name);
    if (file && (home === path || (await isHome(home, name, html, find))))
      return { name, file, status: 200, home };
  }
  return undefined;
}

/** A redirect is given only where it leads to the same file, and no other comes first there. */
async function isHome(home: string, name: string, html: HtmlHandling, find: Find): Promise<boolean> {
  for (const place of placesFor(home, html))
    if (place.home === home && (await find(place.name))) return place.name === name;
  return false;
}

export async function fallbackAt(
  path: string,
  notFound: NotFoundHandling,
  find: Find,
): Promise<Page | undefined> {
  if (notFound === "none") return undefined;
  const isSpa = notFound === "single-page-application";
  const folders = isSpa
    ? [""]
    : path
        .slice(0, MOST_LENGTH_SEARCHED)
        .split("/")
        .slice(0, -1)
        .slice(0, MOST_FOLDERS_SEARCHED + 1);
  for (; folders.length > 0; folders.pop()) {
    const name = [...folders, isSpa ? INDEX_PAGE : NOT_FOUND_PAGE].join("/");
    const file = await find(name);
    if (file) return { name, file, status: isSpa ? 200 : 404, home: path };
  }
  return undefined;
}
