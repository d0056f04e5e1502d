/** Hides credentials by the names that they go by. The adapter holds a copy, so it imports no library. */
const WORDS =
  "password|passwd|passphrase|secret|token|(?:api|private|secret|access)[-_ .]?key|authorization|cookie|credentials?";
const SENSITIVE_KEY = new RegExp(`(?:${WORDS})$`, "i");
const IN_JSON = new RegExp(`(?:${WORDS})":`, "i");

/** A replacer for `JSON.stringify`. */
export function masking(key: string, value: unknown): unknown {
  return SENSITIVE_KEY.test(key) ? "[redacted]" : value;
}

export function masked(json: string): string {
  return IN_JSON.test(json) ? JSON.stringify(JSON.parse(json), masking) : json;
}
