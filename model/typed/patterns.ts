import { RE2JS } from "re2js";

/** An escape, or one character. A pair of escaped surrogates is one. */
const TOKEN = /\\ud[89ab]\w\w\\ud[c-f]\w\w|\\.|./gisu;

/** JavaScript's `\s`, and all else. RE2's is only ASCII. */
const SPACE = String.raw`\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff`;
const NOT_SPACE = String.raw`\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff\u3001-\ufefe\uff00-\u{10ffff}`;

/** A JSON Schema's pattern. Many hold `\_` or `[\w-.]`, which the flag "u" refuses though their meaning is plain. */
export function nativePattern(source: string): RegExp {
  const strict = rewritten(source, (token, isInClass, before) => {
    if (/^\\[ !"#%&',\-:;<=>@_`~]$/.test(token)) return `\\x${token.charCodeAt(1).toString(16)}`;
    return isInClass && token === "-" && /^\\[dsw]$/i.test(before) ? "\\-" : token;
  });
  return new RegExp(strict, "u");
}

/** The same, matched in linear time. Nothing if RE2 can't, as when it looks ahead or refers back. */
export function linearPattern(source: string): { test(text: string): boolean } | undefined {
  try {
    const spelled = rewritten(nativePattern(source).source, forRe2);
    return RE2JS.compile(RE2JS.translateRegExp(new RegExp(spelled, "u")), RE2JS.LOOKBEHINDS);
  } catch {
    return undefined;
  }
}

/** Spells out what RE2 would read otherwise than JavaScript does. */
function forRe2(token: string, isInClass: boolean): string {
  if (/^\\[k1-9]$/.test(token)) throw new Error("It refers back");
  if (token.length > 2) return JSON.parse(`"${token}"`);
  if (token === "." && !isInClass) return String.raw`[^\n\r\u2028\u2029]`;
  if (token !== "\\s" && token !== "\\S") return token;
  const ranges = token === "\\s" ? SPACE : NOT_SPACE;
  return isInClass ? ranges : `[${ranges}]`;
}

function rewritten(
  source: string,
  rewrite: (token: string, isInClass: boolean, before: string) => string,
): string {
  let [isInClass, before] = [false, ""];
  return source.replace(TOKEN, (token) => {
    const result = rewrite(token, isInClass, before);
    if (token === "[" || token === "]") isInClass = token === "[";
    before = token;
    return result;
  });
}
