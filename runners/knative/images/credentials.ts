/** Finds what `docker login`, `podman login` and their like have stored. */
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { z } from "zod";
import { systemCodeOf } from "../../../model/errors.ts";
import { fromJson } from "../../../model/problems.ts";
import { RegistryError } from "./failures.ts";
import { DOCKER_HUB, hostOf, nameOf, type Repository } from "./reference.ts";

const HELPER_MS = 30_000;

/** The name under which Docker keeps its login to Docker Hub. */
const DOCKER_HUB_LOGIN = "https://index.docker.io/v1/";

export type Credentials =
  | { type: "password"; username: string; password: string }
  /** An identity token is exchanged for access; a registry token is access already. */
  | { type: "identity" | "registry"; token: string };

const text = z.string().nullish();
const Login = z.object({
  auth: text,
  username: text,
  password: text,
  identitytoken: text,
  registrytoken: text,
});
const Config = z.object({
  auths: z.record(z.string(), Login).nullish(),
  credHelpers: z.record(z.string(), z.string()).nullish(),
  credsStore: text,
});
type Config = z.infer<typeof Config>;

const HelperAnswer = z.object({ Username: z.string(), Secret: z.string() });

/** Reads the files anew, so that a login that has been renewed needs no restart. */
export async function credentialsFor(
  repository: Repository,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<Credentials | undefined> {
  for (const path of filesIn(env)) {
    const { auths, credHelpers, credsStore } = await read(path);
    const helper = nearest(credHelpers, repository) ?? credsStore;
    const kept = helper ? await askHelper(helper, repository.host, env, signal) : undefined;
    const found = kept ?? credentialsIn(nearest(auths, repository));
    if (found) return found;
  }
  return undefined;
}

function filesIn(env: NodeJS.ProcessEnv): string[] {
  const home = env.HOME || homedir();
  return [
    env.REGISTRY_AUTH_FILE,
    join(env.DOCKER_CONFIG || join(home, ".docker"), "config.json"),
    env.XDG_RUNTIME_DIR && join(env.XDG_RUNTIME_DIR, "containers/auth.json"),
    join(env.XDG_CONFIG_HOME || join(home, ".config"), "containers/auth.json"),
  ].flatMap((path) => path || []);
}

async function read(path: string): Promise<Config> {
  const file = `the server's registry credentials (${basename(path)})`;
  const content = await readFile(path, "utf8").catch((error: unknown) => {
    const code = systemCodeOf(error);
    if (code === "ENOENT" || code === "ENOTDIR") return "";
    throw new RegistryError(`${file} can't be read: ${code}`);
  });
  // Trimming also takes a byte order mark away.
  const config = fromJson(Config, content.trim() || "{}");
  if (!config) throw new RegistryError(`${file} are not JSON as \`docker login\` writes it`);
  return config;
}

/** A key is a host, a host with the start of a path, or a URL of which only the host counts. */
function nearest<T>(entries: Record<string, T> | null | undefined, repository: Repository): T | undefined {
  const matches = Object.entries(entries ?? {}).flatMap(([key, value]) => {
    const [host = "", ...path] = key.replace(/^https?:\/\/([^/]*).*/i, "$1").split("/");
    const start = `${[hostOf(host), ...path.filter(Boolean)].join("/")}/`;
    return `${nameOf(repository)}/`.startsWith(start) ? { length: start.length, value } : [];
  });
  return matches.sort((a, b) => b.length - a.length)[0]?.value;
}

function credentialsIn(login: z.infer<typeof Login> = {}): Credentials | undefined {
  if (login.registrytoken) return { type: "registry", token: login.registrytoken };
  if (login.identitytoken) return { type: "identity", token: login.identitytoken };
  const pair = /^([^:]*):(.*?)[\r\n]*$/s.exec(Buffer.from(login.auth ?? "", "base64").toString());
  const [, username = login.username, password = login.password] = pair ?? [];
  return username && password ? { type: "password", username, password } : undefined;
}

async function askHelper(
  helper: string,
  host: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<Credentials | undefined> {
  const program = `docker-credential-${helper}`;
  const { error, stdout } = await new Promise<{ error: unknown; stdout: string }>((resolve) => {
    const options = { env, signal, timeout: HELPER_MS, killSignal: "SIGKILL" } as const;
    const { stdin } = execFile(program, ["get"], options, (error, stdout) => resolve({ error, stdout }));
    stdin?.on("error", () => {}).end(host === DOCKER_HUB ? DOCKER_HUB_LOGIN : host);
  });
  if (error && stdout.includes("credentials not found")) return undefined;
  const answer = error ? undefined : fromJson(HelperAnswer, stdout);
  if (!answer) {
    const cause = systemCodeOf(error) === "ENOENT" ? "is not on the server's PATH" : `failed for ${host}`;
    throw new RegistryError(`${program}, which the server's registry credentials name, ${cause}`);
  }
  const { Username: username, Secret: secret } = answer;
  if (secret === "") return undefined;
  return username === "<token>"
    ? { type: "identity", token: secret }
    : { type: "password", username, password: secret };
}
