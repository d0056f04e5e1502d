/** Calls that do nothing but wait on an upstream. */
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { figure } from "../../cli/terminal.ts";
import { call } from "../call.ts";
import { serve } from "../contenders.ts";
import { descendantsOf, residentMegabytes, watchCpu } from "../proc.ts";
import { type Result, under } from "../results.ts";

const CALLS = 4000;
const WAIT_MS = 30_000;
/** They come over four seconds, which no listener's backlog minds. */
const CALLS_IN_A_WAVE = 100;
const WAVE_MS = 100;
const WARM_UP_CALLS = 2000;
const MOST_ARRIVAL_MS = 30_000;

function writeAgent(folder: string, upstream: string): string {
  mkdirSync(folder);
  writeFileSync(
    join(folder, "agent.js"),
    "export default { fetch: (request, env) => fetch(env.UPSTREAM + new URL(request.url).pathname) };",
  );
  writeFileSync(
    join(folder, "loams.toml"),
    `project = "bench"
     [functions.f0]
     entry = "agent.js"
     vars = { UPSTREAM = "http://${upstream}" }
     network = { allow = ["${upstream}"] }
     limits = { concurrency = ${CALLS}, memory_mb = 1024 }`,
  );
  return folder;
}

export async function waiting(folder: string): Promise<Result[]> {
  const held: ServerResponse[] = [];
  await using upstream = createServer({ requestTimeout: 0 }, ({ url }, response) =>
    url?.endsWith("/slow") ? held.push(response) : response.end("at once"),
  );
  await once(upstream.listen(0, "127.0.0.1", CALLS), "listening");
  const address = `127.0.0.1:${z.object({ port: z.int() }).parse(upstream.address()).port}`;
  await using ours = await serve(writeAgent(join(folder, "loams"), address), {}, {}, [
    ["org", "update", "default", "--egress", address],
  ]);

  for (let i = 0; i < WARM_UP_CALLS; i++) await call(ours.url);
  const megabytesBefore = residentMegabytes(ours.pid);
  const answers: Promise<boolean>[] = [];
  while (answers.length < CALLS) {
    for (let i = 0; i < CALLS_IN_A_WAVE; i++)
      answers.push(call(`${ours.url}/slow`).then(Boolean, () => false));
    await sleep(WAVE_MS);
  }
  const lateAt = performance.now() + MOST_ARRIVAL_MS;
  while (held.length < CALLS && performance.now() < lateAt) await sleep(WAVE_MS);

  const percentUsed = watchCpu([ours.pid, ...descendantsOf(ours.pid)]);
  await sleep(WAIT_MS / 2);
  const kilobytes = (1000 * (residentMegabytes(ours.pid) - megabytesBefore)) / CALLS;
  await sleep(WAIT_MS / 2);
  const percent = percentUsed();
  for (const response of held) response.end("at last");
  const answered = (await Promise.all(answers)).filter(Boolean).length;
  return [
    [
      "Waiting calls that were answered",
      ["", figure(answered)],
      "",
      `all ${figure(CALLS)}`,
      answered === CALLS,
    ],
    under("% of a core while they wait", percent, 1),
    under("KB of the server for each", kilobytes, 60),
  ];
}
