/** How a site that holds a Worker's assets is served: a file in its artifact, which the server checks again. */
import { z } from "zod";
import { LoamsError } from "../errors.ts";
import { forwardable } from "../headers.ts";
import { LIMITS, MIB } from "../limits.ts";
import { parseJsonAs, table } from "../problems.ts";
import { composed } from "../static-site.ts";
import { HtmlHandling, NotFoundHandling, RunWorkerFirst } from "./assets.ts";
import { isPattern, patternProblem } from "./assets-patterns.ts";

export const RULES_FILE = "rules.json";
export const HTTPS = "https://";

/** They say where a body ends, which only the server knows. */
const FRAMING = new Set(["content-length", "content-range"]);

/** Its entries are counted before any is read. */
function listOf<Entry extends z.ZodType>(entry: Entry, most: number) {
  return z.array(z.unknown()).max(most).pipe(z.array(entry));
}

const UrlText = z
  .string()
  .max(LIMITS.headerLineLength)
  .regex(/^(?:\/|https:\/\/[^/]+\/)/, `must start with "/" or "${HTTPS}"`)
  .regex(/^[!-~]*$/, "must be in ASCII, with no spaces");

const UrlPattern = UrlText.superRefine((text, context) => {
  const message = patternProblem(text);
  if (message) context.addIssue({ code: "custom", message });
});

export const Redirect = table({
  source: UrlPattern.startsWith("/", 'must start with "/"'),
  destination: UrlText,
  /** 200 answers with the destination's file. */
  status: z.literal([200, 301, 302, 303, 307, 308]),
}).refine(({ destination, status }) => status !== 200 || destination.startsWith("/"), {
  path: ["destination"],
  message: 'must start with "/" for the status 200',
});
export type Redirect = z.infer<typeof Redirect>;

export const HeaderChange = table({
  name: z
    .string()
    .max(LIMITS.headerLineLength)
    .regex(/^[a-z0-9!#$%&'*+.^_`|~-]+$/, "must be the name of a header")
    .refine((name) => forwardable([name, ""], FRAMING).length > 0, "is one that only the server may set"),
  /** Null takes the header away. */
  value: z
    .string()
    .min(1)
    .max(LIMITS.headerLineLength)
    .regex(/^[\t\P{Cc}]*$/u, "must have no control characters")
    .nullable(),
});
export type HeaderChange = z.infer<typeof HeaderChange>;

export const HeaderRule = table({
  pattern: UrlPattern,
  changes: listOf(HeaderChange, LIMITS.headersPerRule),
});
export type HeaderRule = z.infer<typeof HeaderRule>;

export const AssetRules = table({
  html: HtmlHandling,
  notFound: NotFoundHandling,
  /** Decoded, and with no slash at its end. Empty for the root. */
  base: z
    .string()
    .max(LIMITS.headerLineLength)
    .regex(/^$|^\/.*[^/]$/s)
    .refine((it) => it.isWellFormed()),
  workerFirst: RunWorkerFirst,
  /** Whether a browser's navigation gets `notFound`'s page, where another request goes to the Worker. */
  takesNavigation: z.boolean(),
  redirects: listOf(Redirect, LIMITS.plainRedirects + LIMITS.assetPatterns).refine(
    (all) => all.filter((it) => isPattern(it.source)).length <= LIMITS.assetPatterns,
    `must have at most ${LIMITS.assetPatterns} patterns`,
  ),
  headers: listOf(HeaderRule, LIMITS.assetPatterns),
});
export type AssetRules = z.infer<typeof AssetRules>;

export function parseRules(bytes: Uint8Array): AssetRules {
  if (bytes.length > LIMITS.assetRulesBytes) {
    const problem = `_headers and _redirects come to over ${LIMITS.assetRulesBytes / MIB} MiB; shorten them`;
    throw new LoamsError("VALIDATION_ERROR", problem);
  }
  return parseJsonAs(AssetRules, new TextDecoder().decode(bytes), RULES_FILE);
}

const TAIL = "%[89ab][0-9a-f]";
/** The percent-encodings of a character, by its length in UTF-8 (RFC 3629). */
const ENCODED = [
  "%[0-7][0-9a-f]",
  `%(?:c[2-9a-f]|d[0-9a-f])${TAIL}`,
  `%(?:e0%[ab][0-9a-f]|ed%[89][0-9a-f]|e[1-9abcef]${TAIL})${TAIL}`,
  `%(?:f0%[9ab][0-9a-f]|f4%8[0-9a-f]|f[1-3]${TAIL})${TAIL}${TAIL}`,
];
/** Asked first, since an exception from `decodeURIComponent` for each of thousands of names would be slow. */
const DECODABLE = new RegExp(`^(?:[^%]|${ENCODED.join("|")})*$`, "i");

/** The path of the file that a URL's path names. A name that can't be decoded stays as it is. */
export function decodePath(path: string): string {
  const decode = (name: string): string => (DECODABLE.test(name) ? decodeURIComponent(name) : name);
  const decoded = DECODABLE.test(path) ? decodeURIComponent(path) : path.split("/").map(decode).join("/");
  return composed(decoded.replace(/\/{2,}/g, "/"));
}
