import { createInterface } from "node:readline";
import { Token } from "../../model/org.ts";
import { parseAs } from "../../model/problems.ts";
import { Client } from "../client.ts";
import { AdminUrl, DEFAULT_ADMIN_URL, Secret, storeCredentials } from "../credentials.ts";
import { print, progress, type Reporting, report } from "../terminal.ts";

export async function login(given: string | undefined, options: Reporting): Promise<void> {
  const url = parseAs(AdminUrl, given ?? (process.env.LOAMS_URL || DEFAULT_ADMIN_URL), "The URL");
  const credentials = { url, token: parseAs(Secret, await readSecret(), "What was read from stdin") };
  const { org, role } = await new Client({}, credentials).call(Token, "GET", ["whoami"]);
  storeCredentials(credentials);
  report(options, { url, org, role }, () => `Logged in to ${url} as ${role} in ${org}`);
}

export function logout(): void {
  storeCredentials();
  print("Logged out");
}

/** On a terminal, an interface with no output shows nothing of what is typed. */
async function readSecret(): Promise<string> {
  if (process.stdin.isTTY) progress("Paste a token and press Enter:");
  const lines = createInterface({ input: process.stdin, terminal: process.stdin.isTTY });
  const { value = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return value;
}
