/** Drives the built CLI as a user would. */
import { fork, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { expect } from "vitest";
import { atEnd, scratch } from "./cleanup.ts";
import { get } from "./http.ts";
import { BIN, FEWER_COLLECTIONS, has, ROOT } from "./machine.ts";

export const FREE_PORTS = ["--port", "0", "--admin-port", "0", "--services-port", "0"];
/** For a test that takes each sandbox beneath a server for an instance. */
export const NO_SPARES = { LOAMS_SPARE_SANDBOXES: "0" };
export const APP = readFileSync(join(ROOT, "test/fixtures/app.ts"), "utf8");

/** Exports `add(a, b)`. */
export const ADD_WASM = Buffer.from(
  "0061736d0100000001070160027f7f017f030201000707010361646400000a09010700200020016a0b",
  "hex",
);

/** The tests start the CLI some thousand times. */
const COMPILE_CACHE = join(ROOT, "node_modules/.cache/compiled");

let home;

const plainEnv = () => ({
  PATH: process.env.PATH,
  HOME: home,
  NODE_COMPILE_CACHE: COMPILE_CACHE,
  GOGC: process.env.GOGC,
});

/** `output` grows while it runs. */
export function start(args, { env = {}, cwd, input, command = [process.execPath, BIN] } = {}) {
  home ??= scratch();
  const [program, ...before] = command;
  const child = spawn(program, [...before, ...args], {
    cwd: cwd ?? home,
    env: { ...plainEnv(), ...env },
  });
  const output = { stdout: "", stderr: "" };
  const growth = new EventEmitter();
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
      growth.emit("output");
    });
  }
  child.stdin.on("error", () => {}).end(input);
  const ended = once(child, "close").then(([status]) => ({ status, ...output }));
  const stop = (signal = "SIGTERM") => {
    child.kill(signal);
    return ended;
  };
  atEnd(() => stop());
  const says = async (text) => {
    const said = () => output.stdout + output.stderr;
    const deadline = AbortSignal.timeout(30_000);
    while (!deadline.aborted && !(text instanceof RegExp ? text.test(said()) : said().includes(text)))
      await once(growth, "output", { signal: deadline }).catch(() => {});
    expect(said()).toMatch(text);
  };
  return { child, output, ended, stop, says };
}

export function run(args, options) {
  return start(args, options).ended;
}

const idle = [];

/** As `run`, in a process that has loaded the CLI already. For set-up: it has no stdin, and shows no command ending. */
export function runWarm(args, { env = {} } = {}) {
  const child = idle.pop() ?? startWarm();
  const output = { stdout: "", stderr: "" };
  return new Promise((resolve) => {
    const end = (status) => {
      child.off("message", hear).off("close", end);
      resolve({ status, ...output });
    };
    const hear = ({ name, text, status }) => {
      if (name) {
        output[name] += text;
        return;
      }
      idle.push(child);
      end(status);
    };
    child.on("message", hear).on("close", end).send({ args, env });
  });
}

function startWarm() {
  home ??= scratch();
  const child = fork(join(ROOT, "test/support/warm-cli.ts"), {
    cwd: home,
    env: plainEnv(),
    execArgv: FEWER_COLLECTIONS,
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const ended = once(child, "close");
  atEnd(() => child.kill() && ended);
  return child;
}

/** A project folder. Each function is the fixture app unless it has a `source`. */
export function project(name, functions = { app: {} }, rest = {}) {
  const files = {};
  const tables = {};
  for (const [fn, { source = APP, ...settings }] of Object.entries(functions)) {
    files[`src/${fn}.ts`] = source;
    tables[fn] = { entry: `src/${fn}.ts`, ...settings };
  }
  return scratch({ ...files, "loams.toml": stringify({ project: name, functions: tables, ...rest }) });
}

export function answering(text) {
  return { source: `export default { fetch: () => new Response(${JSON.stringify(text)}) };` };
}

/**
 * `attempt` starts the command afresh each time, but for `deploy`, which is slow to load and is mostly tried for what the
 * server says to it. With `cold`, for tests that are about the CLI, every command starts afresh.
 */
export async function serve({ data = scratch(), args = [], env = {}, command, cold = false } = {}) {
  const socket = join(data, "meter.sock");
  const unsandboxed = has("bubblewrap") ? [] : ["--allow-unsandboxed"];
  const flags = ["--data", data, "--meter-socket", socket, ...FREE_PORTS, ...unsandboxed, ...args];
  const running = start(["serve", ...flags], { env: { LOAMS_SHUTDOWN_SECONDS: "5", ...env }, command });
  await running.says("Listening");
  const { url, admin_url: adminUrl, pid } = JSON.parse(readFileSync(join(data, "server.json"), "utf8"));
  const operator = readFileSync(join(data, "admin-token"), "utf8").trim();

  const as = (token) => {
    const credentials = { LOAMS_URL: adminUrl, LOAMS_TOKEN: token };
    const attempt = (...words) =>
      (cold || words[0] !== "deploy" ? run : runWarm)(words, { env: credentials });
    const cli = async (...words) => {
      const { status, stdout, stderr } = await (cold ? run : runWarm)([...words, "--json"], {
        env: credentials,
      });
      expect(status, stderr).toBe(0);
      return JSON.parse(stdout);
    };
    const api = (method, path, body) =>
      get(adminUrl + path, {
        method,
        headers: {
          authorization: `Bearer ${token}`,
          "content-type": "application/json",
          connection: "keep-alive",
        },
        body: Buffer.isBuffer(body) || typeof body === "string" ? body : JSON.stringify(body),
      });
    /** Returns the path URL of each function by name, without its last slash. */
    const deploy = async (folder, ...words) => {
      const { id, functions } = await cli("deploy", folder, ...words);
      return { id, ...Object.fromEntries(functions.map((fn) => [fn.name, fn.urls[0]?.slice(0, -1)])) };
    };
    const logs = async (name) => (await api("GET", `/v1/projects/${name}/logs?limit=10000`)).json;
    const activity = async (name, fn) =>
      (await api("GET", `/v1/activity?project=${name}`)).json.find((it) => it.function === fn);
    return { credentials, attempt, cli, api, deploy, logs, activity };
  };
  return { ...running, ...as(operator), as, data, socket, url, adminUrl, pid, operator };
}

/** `loams meter tail`, writing to a file. */
export async function tail(socket, out = join(scratch(), "usage.jsonl")) {
  const running = start(["meter", "tail", "--socket", socket, "--out", out]);
  await running.says("Listening");
  const records = () =>
    existsSync(out)
      ? readFileSync(out, "utf8")
          .split("\n")
          .slice(0, -1)
          .map((line) => JSON.parse(line))
      : [];
  const recordOf = async (id) => {
    const matching = () => records().filter((it) => it.invocation_id === id);
    await expect.poll(matching).toHaveLength(1);
    return matching()[0];
  };
  return { ...running, out, records, recordOf };
}

export async function dev(folder, options) {
  const running = start(["dev", folder, ...FREE_PORTS], options);
  await running.says(/curl \S+\n/);
  return { ...running, url: /curl (\S+)/.exec(running.output.stdout)[1] };
}
