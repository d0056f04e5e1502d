/** The two files by which people and scripts find a running server. */
import { existsSync } from "node:fs";
import { readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { LIMITS } from "../model/limits.ts";
import { DEFAULT_ORG } from "../model/org.ts";
import { signInLink } from "../model/session.ts";
import type { Store } from "../store/store.ts";
import type { Config } from "./config.ts";

export const ADMIN_TOKEN_FILE = "admin-token";
export const SERVER_FILE = "server.json";

/** Removing the token's file is how an operator who has lost all tokens gets a new one. */
export async function ensureOperator(config: Config, { orgs, tokens, locks }: Store): Promise<void> {
  const { data: folder, role = "gateway", admin_token } = config;
  await locks.run("first-org", async () => {
    if (orgs.count === 0) await orgs.reload();
    if (orgs.count === 0) await orgs.create(DEFAULT_ORG);
  });
  if (role !== "gateway") return;
  if (admin_token !== undefined) return tokens.adopt(DEFAULT_ORG, admin_token, "admin_token");
  const path = join(folder, ADMIN_TOKEN_FILE);
  if (existsSync(path)) return;
  const { token } = await tokens.create(DEFAULT_ORG, "operator", ADMIN_TOKEN_FILE);
  await writeWhole(path, `${token}\n`, 0o600);
}

/** It waits in a terminal for as long as a session could last. It signs nobody in if the token has been revoked. */
export async function operatorLink(
  config: Config,
  { tokens, sessions }: Store,
  url: string,
): Promise<string> {
  const secret = config.admin_token ?? (await readFile(join(config.data, ADMIN_TOKEN_FILE), "utf8")).trim();
  const token = await tokens.authenticate(secret);
  return token
    ? signInLink(url, await sessions.addCode(token, Date.now(), LIMITS.renewedSessionMs))
    : `${url}/`;
}

export function announce(folder: string, url: string | null, adminUrl: string): Promise<void> {
  const document = { url, admin_url: adminUrl, pid: process.pid };
  return writeWhole(join(folder, SERVER_FILE), `${JSON.stringify(document)}\n`, 0o644);
}

export function retract(folder: string): Promise<void> {
  return rm(join(folder, SERVER_FILE), { force: true });
}

/** Whoever waits for the file never sees a part of it. */
export async function writeWhole(path: string, text: string, mode: number): Promise<void> {
  try {
    await writeFile(`${path}.new`, text, { mode, flush: true });
    await rename(`${path}.new`, path);
  } finally {
    await rm(`${path}.new`, { force: true });
  }
}
