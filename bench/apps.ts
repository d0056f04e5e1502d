/** Compares Express in the sandbox with bare Express, and watches the gateway under large bodies. Exits with 1 on a miss. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { figure, progress } from "../cli/terminal.ts";
import { type Contender, type Loams, ROUTE, serve, stop } from "./contenders.ts";
import { printResults, type Result } from "./results.ts";
import { interleavedRates } from "./throughput.ts";

const APP = fileURLToPath(new URL("express.js", import.meta.url));
const BODY_BYTES = 1 << 30;
const CHUNK = Buffer.alloc(1 << 16);

using scratch = mkdtempDisposableSync(join(tmpdir(), "loams-bench-"));

async function bareExpress(): Promise<Contender> {
  const child = spawn(process.execPath, [APP], { env: { PORT: "0", NODE_ENV: "production" } });
  const [port] = await once(createInterface(child.stdout), "line");
  return { url: `http://127.0.0.1:${port}${ROUTE}`, [Symbol.asyncDispose]: () => stop(child) };
}

function sandboxedExpress(name: string): Promise<Loams> {
  const folder = join(scratch.path, name);
  mkdirSync(folder);
  const keys = `contract = "http-port"\nentry = ${JSON.stringify(APP)}\ndir = ${JSON.stringify(join(APP, ".."))}`;
  writeFileSync(join(folder, "loams.toml"), `project = "bench"\n[functions.f0]\n${keys}\n`);
  return serve(folder);
}

async function throughput(): Promise<Result> {
  await using bare = await bareExpress();
  await using ours = await sandboxedExpress("throughput");
  progress(`Throughput, with ${JSON.stringify(ours.status.sandbox)}`);
  const [bareRate = 0, ourRate = 0] = await interleavedRates([bare, ours]);
  const ratio = ourRate / bareRate;
  return [
    "Requests a second",
    [figure(bareRate), figure(ourRate)],
    `${figure(ratio, 2)}× bare`,
    "≥ 0.4×",
    ratio >= 0.4,
  ];
}

/** Each gives the bytes that arrived. */
const TRANSFERS = {
  async upload(base: string): Promise<number> {
    const outgoing = request(`${base}/bytes`, { method: "POST" });
    Readable.from(Array(BODY_BYTES / CHUNK.length).fill(CHUNK)).pipe(outgoing);
    return Number(await text((await once(outgoing, "response"))[0]));
  },
  async download(base: string): Promise<number> {
    let bytes = 0;
    for await (const chunk of (await once(request(`${base}/bytes/${BODY_BYTES}`).end(), "response"))[0])
      bytes += chunk.length;
    return bytes;
  },
};

/** From a new server's resident memory to the kernel's mark of its peak. */
async function growthUnder(name: keyof typeof TRANSFERS): Promise<Result> {
  progress(`A 1 GiB ${name}`);
  await using ours = await sandboxedExpress(name);
  await (await fetch(ours.url)).text();
  const megabytes = (field: string): number =>
    (1024 *
      Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${ours.pid}/status`, "utf8"))?.[1])) /
    1e6;
  writeFileSync(`/proc/${ours.pid}/clear_refs`, "5");
  const before = megabytes("VmRSS");
  const bytes = await TRANSFERS[name](ours.url.replace(ROUTE, ""));
  if (bytes !== BODY_BYTES) throw new Error(`The ${name} carried ${bytes} bytes`);
  const growth = megabytes("VmHWM") - before;
  return [`Growth in a 1 GiB ${name}, MB`, ["", figure(growth, 1)], "", "< 64", growth < 64];
}

printResults(
  ["BARE", "LOAMS"],
  [await throughput(), await growthUnder("upload"), await growthUnder("download")],
);
