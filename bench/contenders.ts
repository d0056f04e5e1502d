/** The same build of `app.ts`, served by Loams and by its peers. */
import { type ChildProcess, execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { z } from "zod";
import { buildProject } from "../builder/build.ts";
import { loadProject } from "../builder/project.ts";
import { FunctionActivity, NodeStatus } from "../model/api.ts";
import { BUNDLE, unpackArtifact } from "../model/artifact.ts";
import { workerdPath } from "../runners/supervisor/workerd/engine.ts";

export const BIN = fileURLToPath(new URL("../bin/loams.js", import.meta.url));
export const APP = fileURLToPath(new URL("app.ts", import.meta.url));
const PROXY = fileURLToPath(new URL("proxy.ts", import.meta.url));
export const ROUTE = "/users/7";

export interface Contender extends AsyncDisposable {
  url: string;
}

export interface Loams extends Contender {
  pid: number;
  /** Its data folder. */
  data: string;
  urlOf(fn: number): string;
  status: NodeStatus;
  /** Of the control API. */
  ask(path: string): Promise<unknown>;
  instances(): Promise<number>;
  /** The project as it now is in its folder. */
  deploy(): Promise<void>;
}

export interface Worker {
  folder: string;
  script: string;
  compatibilityDate: string;
}

export function writeProject(folder: string, functions: number, isolation = "function"): string {
  mkdirSync(folder, { recursive: true });
  const tables = Array.from(
    { length: functions },
    (_, i) => `[functions.f${i}]\nentry = ${JSON.stringify(APP)}\n`,
  );
  writeFileSync(
    join(folder, "loams.toml"),
    `project = "bench"\nisolation = "${isolation}"\n${tables.join("")}`,
  );
  return folder;
}

export async function buildWorker(folder: string): Promise<Worker> {
  const [bytes = new Uint8Array()] = (
    await buildProject(loadProject(writeProject(folder, 1)))
  ).artifacts.values();
  const { files, index } = unpackArtifact(bytes);
  const script = new TextDecoder().decode(files.get(BUNDLE.workerd));
  writeFileSync(join(folder, "app.mjs"), script);
  writeFileSync(
    join(folder, "config.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
     const config :Workerd.Config = (
       services = [(name = "main", worker = (
         modules = [(name = "app.mjs", esModule = embed "app.mjs")], compatibilityDate = "${index.compatibilityDate}"
       )), (name = "internet", network = (allow = []))],
       sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")]);`,
  );
  return { folder, script, compatibilityDate: index.compatibilityDate };
}

export async function bareWorkerd({ folder }: Worker): Promise<Contender> {
  const child = spawn(workerdPath(), ["serve", "--control-fd=1", "config.capnp"], { cwd: folder });
  const [line] = await once(createInterface(child.stdout), "line");
  return {
    url: `http://127.0.0.1:${JSON.parse(line).port}${ROUTE}`,
    [Symbol.asyncDispose]: () => stop(child),
  };
}

/** workerd on a unix socket, behind a Node process that only passes bytes on. */
export async function behindProxy({ folder }: Worker): Promise<Contender> {
  const socket = join(folder, "http.sock");
  const args = ["serve", "--control-fd=1", `--socket-addr=http=unix:${socket}`, "config.capnp"];
  const engine = spawn(workerdPath(), args, { cwd: folder });
  await once(engine.stdout, "data");
  const proxy = spawn(process.execPath, [PROXY, socket]);
  const [line] = await once(createInterface(proxy.stdout), "line");
  return {
    url: `http://127.0.0.1:${JSON.parse(line).port}${ROUTE}`,
    [Symbol.asyncDispose]: () => stop(proxy).then(() => stop(engine)),
  };
}

export async function miniflare(
  { script, compatibilityDate }: Omit<Worker, "folder">,
  kvNamespaces: string[] = [],
): Promise<Contender> {
  // With `cf` left on, Miniflare would fetch sample request metadata from Cloudflare.
  const options = {
    modules: true,
    script,
    compatibilityDate,
    kvNamespaces,
    port: 0,
    cf: false,
    telemetry: { enabled: false },
  };
  const instance = new Miniflare(convertV4MiniflareOptions(options));
  return { url: new URL(ROUTE, await instance.ready).href, [Symbol.asyncDispose]: () => instance.dispose() };
}

export function loams(folder: string, functions: number, env: Record<string, string> = {}): Promise<Loams> {
  return serve(writeProject(folder, functions), env);
}

export interface Launched extends AsyncDisposable {
  url: string;
  adminUrl: string;
  pid: number;
  data: string;
}

/** `loams serve` as it is by default, sandboxed, with a consumer on the meter socket. */
export async function launch(folder: string, env: Record<string, string>): Promise<Launched> {
  mkdirSync(folder, { recursive: true });
  const data = join(folder, "data");
  const socket = join(folder, "meter.sock");
  const start = (...args: string[]): ChildProcess =>
    spawn(process.execPath, [BIN, ...args], {
      env: { ...process.env, ...env, LOAMS_LOG_LEVEL: "warn" },
      stdio: ["ignore", "ignore", "inherit"],
    });
  const consumer = start("meter", "tail", "--socket", socket, "--out", join(folder, "usage.jsonl"));
  const server = start(
    "serve",
    "--data",
    data,
    "--meter-socket",
    socket,
    "--port=0",
    "--admin-port=0",
    "--services-port=0",
  );
  while (!existsSync(join(data, "server.json")) && server.exitCode === null) await sleep(20);
  if (server.exitCode !== null) throw await stop(consumer).then(() => new Error("The server did not start"));

  const { url, admin_url, pid } = JSON.parse(readFileSync(join(data, "server.json"), "utf8"));
  return {
    url,
    adminUrl: admin_url,
    pid,
    data,
    [Symbol.asyncDispose]: () => stop(server).then(() => stop(consumer)),
  };
}

/** A server with the project in the folder deployed. `setUp` has the commands that come before. */
export async function serve(
  folder: string,
  env: Record<string, string> = {},
  secrets: Record<string, string> = {},
  setUp: string[][] = [],
): Promise<Loams> {
  const server = await launch(folder, env);
  const { url, adminUrl, pid, data } = server;
  const token = readFileSync(join(data, "admin-token"), "utf8").trim();
  const ask = async (path: string): Promise<unknown> =>
    (await fetch(adminUrl + path, { headers: { authorization: `Bearer ${token}` } })).json();
  const credentials = { LOAMS_URL: adminUrl, LOAMS_TOKEN: token };
  const urlOf = (fn: number): string => `${url}/fn-dev/bench/f${fn}${ROUTE}`;
  for (const args of setUp) execFileSync(process.execPath, [BIN, ...args], { env: credentials });
  for (const [name, input] of Object.entries(secrets))
    execFileSync(process.execPath, [BIN, "secret", "set", name], {
      env: credentials,
      stdio: "pipe",
      cwd: folder,
      input,
    });
  const deploy = async (): Promise<void> =>
    void (await promisify(execFile)(process.execPath, [BIN, "deploy", folder], { env: credentials }));
  await deploy();
  return {
    url: urlOf(0),
    urlOf,
    pid,
    data,
    ask,
    status: NodeStatus.parse(await ask("/v1/status")),
    instances: async () =>
      z
        .array(FunctionActivity)
        .parse(await ask("/v1/activity"))
        .reduce((sum, it) => sum + it.instances, 0),
    deploy,
    [Symbol.asyncDispose]: server[Symbol.asyncDispose],
  };
}

export async function stop(child: ChildProcess): Promise<void> {
  if (child.kill()) await once(child, "exit");
}
