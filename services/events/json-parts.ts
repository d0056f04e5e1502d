/** Cuts JSON into its parts as they were written, which parsing and writing again would not give. */
import { invalid } from "../../model/problems.ts";

const UTF8 = new TextDecoder("utf-8", { fatal: true });

/** The text of bytes that are JSON. */
export function jsonIn(bytes: Uint8Array): string | undefined {
  try {
    const text = UTF8.decode(bytes);
    JSON.parse(text);
    return text.trim();
  } catch {
    return undefined;
  }
}

export function requireJson(bytes: Uint8Array, subject: string): string {
  const json = jsonIn(bytes);
  if (json === undefined) throw invalid(subject, [{ path: [], cause: "is not valid JSON in UTF-8" }]);
  return json;
}

/** `json` must be valid. */
export function elementsOf(json: string, subject: string, most: number): string[] {
  if (!json.startsWith("[")) throw invalid(subject, [{ path: [], cause: "must be a JSON array" }]);
  const elements = partsOf(json)
    .take(most + 1)
    .toArray();
  if (elements.length > most)
    throw invalid(subject, [{ path: [], cause: `may have at most ${most} entries` }]);
  return elements;
}

/** `json` must be valid. */
export function membersOf(json: string, subject: string, most: number): Map<string, string> {
  if (!json.startsWith("{")) throw invalid(subject, [{ path: [], cause: "must be a JSON object" }]);
  const members = new Map<string, string>();
  const parts = partsOf(json);
  for (const name of parts) {
    members.set(JSON.parse(name), parts.next().value ?? "null");
    if (members.size > most)
      throw invalid(subject, [{ path: [], cause: `may have at most ${most} members` }]);
  }
  return members;
}

/** An array's elements, or an object's names and values in turn. */
function* partsOf(json: string): Generator<string, undefined> {
  let depth = 0;
  let start = 1;
  for (let i = 1; i < json.length; i++) {
    const character = json[i];
    if (character === '"') {
      for (i++; json[i] !== '"'; i++) if (json[i] === "\\") i++;
    } else if (depth === 0 && (character === "," || character === ":" || i === json.length - 1)) {
      const part = json.slice(start, i).trim();
      if (part !== "") yield part;
      start = i + 1;
    } else if (character === "{" || character === "[") depth++;
    else if (character === "}" || character === "]") depth--;
  }
}
