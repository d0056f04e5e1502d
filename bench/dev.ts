/** `loams dev` against `wrangler dev`, on one Workers project: the first response, and a saved edit. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { createServer } from "node:net";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { figure, print } from "../cli/terminal.ts";
import { installWrangler, OFFLINE } from "../test/frameworks/install.ts";
import { median, printResults, type Result } from "./results.ts";

const ROUNDS = Number(process.argv[2] ?? 9);
const EDITS_PER_ROUND = 3;
const TARGET = 0.5;
/** Asking more often would take the processors from what is measured. */
const POLL_MS = 10;
/** As a person would, it waits between edits, so that what the last one left to do has been done. */
const PAUSE_MS = 1000;
const DEADLINE_MS = 120_000;

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const root = mkdtempSync(join(tmpdir(), "loams-bench-"));

interface Tool {
  /** What Node is given, before `--port`. */
  args: string[];
  stateFolder: string;
  /** Each has a copy of the project, and a home. */
  folder: string;
  times: Record<"fresh" | "again" | "edit", number[]>;
}

function toolOf(name: string, args: string[]): Tool {
  const folder = join(root, name, "project");
  const config = { name: "bench", main: "src/index.ts", compatibility_date: "2026-12-01" };
  mkdirSync(join(folder, "src"), { recursive: true });
  writeFileSync(join(folder, "wrangler.jsonc"), JSON.stringify(config));
  writeFileSync(
    join(folder, "package.json"),
    JSON.stringify({ type: "module", dependencies: { hono: "*" } }),
  );
  cpSync(here("../node_modules/hono"), join(folder, "node_modules/hono"), { recursive: true });
  return { args, stateFolder: join(folder, `.${name}`), folder, times: { fresh: [], again: [], edit: [] } };
}

let versions = 0;

/** Returns the text that the app now answers with. */
function save({ folder }: Tool): string {
  const answer = `version ${++versions}`;
  const app = `export default new Hono().get("/", (c) => c.text(${JSON.stringify(answer)}));`;
  writeFileSync(join(folder, "src/index.ts"), `import { Hono } from "hono";\n\n${app}\n`);
  return answer;
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = z.object({ port: z.number() }).parse(server.address());
  await once(server.close(), "close");
  return port;
}

async function untilAnswered(port: number, wanted: string, signal: AbortSignal): Promise<void> {
  for (;;) {
    const answer = await once(get({ host: "127.0.0.1", port, agent: false, signal }), "response")
      .then(([response]) => text(response))
      .catch(() => undefined);
    if (answer === wanted) return;
    await sleep(POLL_MS, undefined, { signal });
  }
}

/** Starts the tool, makes some edits and stops it. Returns the time of the start, and then of each edit. */
async function session(tool: Tool, edits: number): Promise<number[]> {
  const port = await freePort();
  const first = save(tool);
  const env = { PATH: process.env.PATH, HOME: join(tool.folder, ".."), ...OFFLINE };
  let startedAt = performance.now();
  const child = spawn(process.execPath, [...tool.args, `--port=${port}`], { cwd: tool.folder, env });
  const output = Promise.all([text(child.stdout), text(child.stderr)]).then((both) => both.join(""));
  const ended = new AbortController();
  child.once("exit", () => ended.abort());
  const signal = AbortSignal.any([ended.signal, AbortSignal.timeout(DEADLINE_MS)]);
  const times: number[] = [];
  try {
    await untilAnswered(port, first, signal);
    times.push(performance.now() - startedAt);
    while (times.length <= edits) {
      await sleep(PAUSE_MS);
      startedAt = performance.now();
      await untilAnswered(port, save(tool), signal);
      times.push(performance.now() - startedAt);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    child.kill();
  }
  const said = await output;
  if (times.length <= edits || said.includes("without a sandbox"))
    throw new Error(`${tool.args[0]} did not serve the project as it should:\n${said}`);
  return times;
}

try {
  const wrangler = toolOf("wrangler", [
    await installWrangler(),
    "dev",
    "--ip=127.0.0.1",
    "--inspector-port=0",
  ]);
  const loams = toolOf("loams", [here("../bin/loams.js"), "dev", "--admin-port=0", "--services-port=0"]);
  const firstEver = [...(await session(wrangler, 0)), ...(await session(loams, 0))];

  for (let round = 0; round < ROUNDS; round++) {
    const tools = round % 2 ? [loams, wrangler] : [wrangler, loams];
    for (const tool of tools) {
      rmSync(tool.stateFolder, { recursive: true, force: true });
      tool.times.fresh.push(...(await session(tool, 0)));
    }
    for (const tool of tools) {
      const times = await session(tool, EDITS_PER_ROUND);
      tool.times.again.push(...times.slice(0, 1));
      tool.times.edit.push(...times.slice(1));
    }
  }

  const result = (measure: string, key: keyof Tool["times"]): Result => {
    const [theirs, ours] = [median(wrangler.times[key]), median(loams.times[key])];
    const ratio = `${figure(ours / theirs, 2)}×`;
    return [measure, [figure(theirs), figure(ours)], ratio, `≤ ${TARGET}×`, ours <= TARGET * theirs];
  };
  print(
    `${cpus().length} × ${cpus()[0]?.model}, Node ${process.versions.node}, medians of ${ROUNDS} rounds\n`,
  );
  printResults(
    ["WRANGLER", "LOAMS"],
    [
      result("First response with no state folder, ms", "fresh"),
      result("First response with one, ms", "again"),
      result("A saved edit, ms", "edit"),
    ],
  );
  print(
    `\nThe one start of each with an empty home took ${firstEver.map((it) => figure(it)).join(" and ")} ms.`,
  );
} finally {
  rmSync(root, { recursive: true, force: true });
}
