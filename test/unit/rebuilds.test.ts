import { mkdirSync, realpathSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { buildsOf } from "../../cli/builds.ts";
import { foldersOf } from "../../cli/watched-folders.ts";
import { Watcher } from "../../cli/watcher.ts";
import { scratch, write } from "../support/cleanup.ts";
import { answering } from "../support/loams.ts";

const wrangler = (settings) => JSON.stringify({ name: "app", compatibility_date: "2026-01-01", ...settings });

/** Returns the way to take builds until one holds a text, in an artifact or in its failure. */
function building(folder) {
  const ending = new AbortController();
  const builds = buildsOf(folder, ending.signal);
  onTestFinished(async () => {
    ending.abort();
    await builds.return();
  });
  return async (text) => {
    for (;;) {
      const { build, failure } = (await builds.next()).value;
      if ((failure ?? Buffer.concat([...build.artifacts.values()])).includes(text)) return;
    }
  };
}

test("an edit that is saved while a build is being served is in the next", async () => {
  const folder = scratch({ "wrangler.json": wrangler({ main: "a.js" }), "a.js": answering("first!").source });
  const until = building(folder);
  await until("first!");
  write(folder, { "a.js": answering("second!").source });
  await until("second!");
});

test("an edit in a folder that a build has read, but that was not yet watched, is not missed", async () => {
  const readAt = Date.now();
  const folder = scratch({ "a.js": "" });
  const { promise, resolve } = Promise.withResolvers();
  const watcher = new Watcher(resolve);
  watcher.cover([folder], readAt);
  await promise;
  watcher.close();
});

test("a broken file outside the project is followed, though no build has yet succeeded", async () => {
  const folder = scratch({ "app/wrangler.json": wrangler({ main: "../lib/a.js" }), "lib/a.js": "export {" });
  const until = building(join(folder, "app"));
  await until("../lib/a.js:1:");
  write(folder, { "lib/a.js": answering("mended!").source });
  await until("mended!");
});

test("a framework's output is followed when it first appears, and when it is removed and made again", async () => {
  const main = ".output/server/index.mjs";
  const folder = scratch({ "wrangler.json": wrangler({ main, assets: { directory: ".output/public" } }) });
  const until = building(folder);
  for (const text of ["first!", "second!"]) {
    rmSync(join(folder, ".output"), { recursive: true, force: true });
    for (const name of ["server", "public/empty"])
      mkdirSync(join(folder, ".output", name), { recursive: true });
    await until("build the app first");
    write(folder, { [main]: answering(text).source, ".output/public/index.html": "" });
    await until(text);
  }
  write(folder, { ".output/public/empty/new.txt": "an asset!" });
  await until("an asset!");
});

test("only the folders that a build reads are watched, and more only while it fails", () => {
  const names = [
    ...[".wrangler/deploy/config.json", ".svelte-kit/cloudflare/_worker.js", "node_modules/hono/index.js"],
    ...[".next/a/b/c/x", ".git/refs/x", ".loams/code/x", "src/routes/x", "venv/pyvenv.cfg", "venv/lib/x"],
  ];
  const root = realpathSync(scratch(Object.fromEntries(names.map((name) => [name, ""]))));
  const files = new Set([...names.slice(0, 3), "../shared/lib/x"].map((name) => join(root, name)));
  const watched = (isIncomplete) =>
    new Set([...foldersOf(root, { files, trees: [], isIncomplete })].map((it) => relative(root, it)));
  expect(watched(false)).toEqual(
    new Set([
      "",
      ".wrangler",
      ".wrangler/deploy",
      ".svelte-kit",
      ".svelte-kit/cloudflare",
      "../shared",
      "../shared/lib",
    ]),
  );
  expect(watched(true).difference(watched(false))).toEqual(
    new Set([".next", ".next/a", ".next/a/b", "src", "src/routes", "venv"]),
  );
});

test("what dev itself writes, and a file that takes its output, start no build", async () => {
  const [folder, other] = [scratch(), scratch()];
  const [onNoise, onEdit] = [vi.fn(), vi.fn()];
  const watchers = [new Watcher(onNoise), new Watcher(onEdit)];
  watchers[0].cover([folder]);
  watchers[1].cover([other]);
  write(folder, { ".loams/server.json": "", "dev.log": "", ".a.js.swp": "" });
  // Events come in order, so the noise would have been told of first.
  write(other, { "a.js": "" });
  await expect.poll(() => onEdit).toHaveBeenCalled();
  expect(onNoise).not.toHaveBeenCalled();
  for (const watcher of watchers) watcher.close();
});
