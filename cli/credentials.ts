import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { z } from "zod";
import { LoamsError } from "../model/errors.ts";
import { parseAs, parseJsonAs } from "../model/problems.ts";
import { ADMIN_TOKEN_FILE, SERVER_FILE } from "../server/data-folder.ts";

export const DEFAULT_ADMIN_URL = "http://127.0.0.1:8788";
/** Where `loams dev` keeps its data, in the project's folder. */
export const DEV_FOLDER = ".loams";

export const AdminUrl = z
  .url({ protocol: /^https?$/, error: `must be the admin URL, such as ${DEFAULT_ADMIN_URL}` })
  .refine((url) => !url.includes("@"), "must not hold a user or password")
  .transform((url) => url.replace(/\/+$/, ""));
export const Secret = z
  .string()
  .trim()
  .regex(/^[\w-]{1,200}$/, "is not a Loams token");

const Credentials = z.object({ url: AdminUrl, token: Secret });
export type Credentials = z.infer<typeof Credentials>;

const Announced = z.object({ admin_url: AdminUrl, pid: z.int() });

function storedPath(): string {
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "loams", "credentials.json");
}

/** From the environment, then `loams login`, then a `loams dev` that runs in this folder, which comes first if it has the login's URL. */
export function findCredentials(): Credentials {
  const { LOAMS_URL, LOAMS_TOKEN } = process.env;
  const url = LOAMS_URL ? parseAs(AdminUrl, LOAMS_URL, "LOAMS_URL") : undefined;
  const token = LOAMS_TOKEN ? parseAs(Secret, LOAMS_TOKEN, "LOAMS_TOKEN") : undefined;
  if (url && token) return { url, token };

  const path = storedPath();
  const stored = existsSync(path) ? parseJsonAs(Credentials, readFileSync(path, "utf8"), path) : undefined;
  if (token) return { url: stored?.url ?? DEFAULT_ADMIN_URL, token };
  // A stored token is sent only to the server that it was stored for.
  const dev = credentialsIn(DEV_FOLDER);
  const found = [stored?.url === dev?.url ? dev : stored, dev].find((it) => it && it.url === (url ?? it.url));
  if (found) return found;
  const remedy =
    "Set LOAMS_URL and LOAMS_TOKEN, or run `loams login`; a server's first token is in DATA/admin-token";
  throw new LoamsError("UNAUTHENTICATED", `No token${url ? ` for ${url}` : ""}. ${remedy}`);
}

/** The operator's, for the server that runs on a data folder. */
function credentialsIn(folder: string): Credentials | undefined {
  const path = join(folder, SERVER_FILE);
  if (!existsSync(path)) return undefined;
  const { admin_url, pid } = parseJsonAs(Announced, readFileSync(path, "utf8"), path);
  // One that was killed has left its file behind.
  return existsSync(`/proc/${pid}`) ? { url: admin_url, token: operatorToken(folder) } : undefined;
}

function operatorToken(folder: string): string {
  return readFileSync(join(folder, ADMIN_TOKEN_FILE), "utf8").trim();
}

/** Without credentials, forgets those stored. */
export function storeCredentials(credentials?: Credentials): void {
  const path = storedPath();
  rmSync(path, { force: true });
  if (!credentials) return;
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(path, `${JSON.stringify(credentials, null, 2)}\n`, { mode: 0o600 });
}
