import { LIMITS } from "../../../model/limits.ts";
import type { HtmlHandling } from "../../../model/workers/assets.ts";
import { isPattern } from "../../../model/workers/assets-patterns.ts";
import { Redirect } from "../../../model/workers/assets-rules.ts";
import { type Line, normalUrl, type RuleFile } from "./rule-file.ts";

const DEFAULT_STATUS = "302";

export function redirectsIn(file: RuleFile, html: HtmlHandling): Redirect[] {
  const bySource = new Map<string, Redirect>();
  const plain = { count: 0, most: LIMITS.plainRedirects, what: "plain sources" };
  const patterns = { count: 0, most: LIMITS.assetPatterns, what: 'sources with "*" or a placeholder' };
  for (const line of file.lines()) {
    const redirect = redirectOn(line, file);
    if (!redirect) continue;
    const kind = isPattern(redirect.source) ? patterns : plain;
    if (isLoop(redirect, html))
      file.skip(
        line,
        'Cloudflare takes it for a loop, since an index page redirects to its folder; name the folder, or set not_found_handling = "single-page-application"',
      );
    else if (bySource.has(redirect.source)) file.skip(line, "an earlier line has the same source");
    else if (++kind.count > kind.most) file.skip(line, `the file may have ${kind.most} ${kind.what}`);
    else bySource.set(redirect.source, redirect);
  }
  return [...bySource.values()];
}

function redirectOn(line: Line, file: RuleFile): Redirect | undefined {
  if (line.text.length > LIMITS.redirectLineLength)
    return file.skip(line, `it has more than ${LIMITS.redirectLineLength} characters`);
  const words = line.text.split(/\s+/);
  const comment = words.findIndex((word) => word.startsWith("#"));
  const [source = "", destination, status = DEFAULT_STATUS, surplus] =
    comment < 0 ? words : words.slice(0, comment);
  if (destination === undefined || surplus !== undefined)
    return file.skip(line, "it must be a source, a destination and perhaps a status");
  return file.parse(line, Redirect, {
    source: normalUrl(source, "path"),
    destination: normalUrl(destination.startsWith("//") ? `https:${destination}` : destination, "all"),
    status: Number(status),
  });
}

function isLoop({ source, destination }: Redirect, html: HtmlHandling): boolean {
  const isOfAFolder = source.endsWith("/*") || (source.endsWith("/") && html !== "none");
  return isOfAFolder && destination.startsWith("/") && /\/index(?:\.html)?$/.test(destination);
}
