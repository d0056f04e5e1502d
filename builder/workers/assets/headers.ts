import { LIMITS } from "../../../model/limits.ts";
import { HeaderChange, HeaderRule } from "../../../model/workers/assets-rules.ts";
import { type Line, normalUrl, type RuleFile } from "./rule-file.ts";

const OPENS_A_RULE = /^\/|^[^\s:]+:\/\//;
const WITH_PORT = /^https:\/\/[^/]*:\d+\//;
const TOO_LONG = `it has more than ${LIMITS.headerLineLength} characters`;

export function headerRulesIn(file: RuleFile): HeaderRule[] {
  const blocks: { opening: Line; lines: Line[] }[] = [];
  for (const line of file.lines()) {
    const block = blocks.at(-1);
    if (OPENS_A_RULE.test(line.text)) blocks.push({ opening: line, lines: [] });
    else if (block) block.lines.push(line);
    else file.skip(line, "a path or a URL must come before it");
  }

  const rules = new Map<string, HeaderRule>();
  for (const { opening, lines } of blocks) {
    const opened = ruleOn(opening, file);
    if (!opened) continue;
    const rule = rules.get(opened.pattern) ?? opened;
    for (const line of lines) {
      const change = changeOn(line, file);
      if (!change) continue;
      if (rule.changes.length < LIMITS.headersPerRule) rule.changes.push(change);
      else file.skip(line, `a rule may have ${LIMITS.headersPerRule} headers`);
    }
    if (rule !== opened) continue;
    if (rule.changes.length === 0) file.skip(opening, "it has no headers", "rule");
    else if (rules.size < LIMITS.assetPatterns) rules.set(rule.pattern, rule);
    else file.skip(opening, `the file may have ${LIMITS.assetPatterns} rules`, "rule");
  }
  // Miniflare applies rules in this order, whatever that of the file.
  return [...rules.values()].sort((a, b) => (a.pattern < b.pattern ? -1 : 1));
}

function ruleOn(line: Line, file: RuleFile): HeaderRule | undefined {
  if (line.text.length > LIMITS.headerLineLength) return file.skip(line, TOO_LONG, "rule");
  const pattern = normalUrl(line.text, "path");
  if (WITH_PORT.test(pattern)) return file.skip(line, "its URL must have no port", "rule");
  return file.parse(line, HeaderRule, { pattern, changes: [] }, "rule");
}

function changeOn(line: Line, file: RuleFile): HeaderChange | undefined {
  const { text } = line;
  if (text.length > LIMITS.headerLineLength) return file.skip(line, TOO_LONG);
  const parse = (name: string, value: string | null): HeaderChange | undefined =>
    file.parse(line, HeaderChange, { name: name.trim().toLowerCase(), value });
  if (text.startsWith("! ")) return parse(text.slice(1), null);
  const colon = text.indexOf(":");
  if (colon < 0) return file.skip(line, 'it must be "Name: value", or "! Name" to take a header away');
  return parse(text.slice(0, colon), text.slice(colon + 1).trim());
}
