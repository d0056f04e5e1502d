/** Compares a cached read with Miniflare's KV read. */
import { copyFileSync, mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { figure, progress } from "../cli/terminal.ts";
import { miniflare, serve } from "./contenders.ts";
import { median, printResults, type Result } from "./results.ts";

const READER = new URL("reader.js", import.meta.url);
const MANIFEST = `project = "bench"\n[functions.f0]\nentry = "reader.js"\nkv = ["KV"]\nsecrets = ["KEY"]\n`;
const READS = 960;
const WARM_UP_ROUNDS = 10;
const ROUNDS = 15;

async function microsecondsPerRead(url: string, kind: string, width: number): Promise<number> {
  const from = performance.now();
  const response = await fetch(`${url}/${kind}/${READS}/${width}`);
  if (!response.ok) throw new Error(`${kind}: ${await response.text()}`);
  return ((performance.now() - from) * 1000) / READS;
}

async function reads(): Promise<Result[]> {
  using scratch = mkdtempDisposableSync(join(tmpdir(), "loams-bench-"));
  copyFileSync(READER, join(scratch.path, "reader.js"));
  writeFileSync(join(scratch.path, "loams.toml"), MANIFEST);
  const worker = { script: readFileSync(READER, "utf8"), compatibilityDate: "2026-12-08" };
  await using mini = await miniflare(worker, ["KV"]);
  await using ours = await serve(scratch.path, {}, { KEY: "x".repeat(64) });
  for (const { url } of [mini, ours]) await microsecondsPerRead(url, "fill", 1);

  const results: Result[] = [];
  for (const width of [1, 32]) {
    progress(`Reads, ${width} at a time`);
    const series: Record<"mini" | "kv" | "secret", number[]> = { mini: [], kv: [], secret: [] };
    for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
      series.mini.push(await microsecondsPerRead(mini.url, "kv", width));
      for (const kind of ["kv", "secret"] as const)
        series[kind].push(await microsecondsPerRead(ours.url, kind, width));
    }
    const theirs = median(series.mini.slice(WARM_UP_ROUNDS));
    for (const [kind, title] of [
      ["kv", "KV read"],
      ["secret", "Secret read"],
    ] as const) {
      const own = median(series[kind].slice(WARM_UP_ROUNDS));
      const ratio = `${figure(own / theirs, 2)}× miniflare's KV`;
      results.push([
        `${title}, ${width} at a time, µs`,
        [figure(theirs), figure(own)],
        ratio,
        "≤ 1×",
        own <= theirs,
      ]);
    }
  }
  return results;
}

printResults(["MINIFLARE", "LOAMS"], await reads());
