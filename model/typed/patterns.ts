import { RE2JS } from "re2js";

/** A JSON Schema's pattern, matched in linear time. Nothing if it looks ahead or refers back, which RE2 can't. */
export function linearPattern(source: string): { test(text: string): boolean } | undefined {
  try {
    return RE2JS.compile(RE2JS.translateRegExp(new RegExp(source, "u")), RE2JS.LOOKBEHINDS);
  } catch {
    return undefined;
  }
}
