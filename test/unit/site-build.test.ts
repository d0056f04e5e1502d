import { mkdirSync, symlinkSync, truncateSync, utimesSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { unpackArtifact } from "../../model/artifact.ts";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import { parseManifest, settingsOf } from "../../model/manifest.ts";
import { write } from "../support/cleanup.ts";
import { siteProject } from "../support/site.ts";

const PAGE = { "index.html": "<p>home</p>".repeat(100) };
const build = (folder) => buildProject(loadProject(folder));
const packed = async (folder) => [...(await build(folder)).artifacts.values()][0];

describe("a site's build", () => {
  test("is the same whatever the files' order, dates, folder or Unicode spelling", async () => {
    const first = siteProject({ ...PAGE, "\u00e9.txt": "e", "f.txt": "f" });
    const second = siteProject({ "f.txt": "f", "e\u0301.txt": "e", ...PAGE, ".DS_Store": "" });
    utimesSync(join(second, "dist/index.html"), 1, 1);
    expect((await build(second)).snapshot).toEqual((await build(first)).snapshot);
  });

  test("of the project's own folder holds neither the manifest nor a dotfile", async () => {
    const folder = siteProject({ "index.html": "public" }, { dir: "." });
    write(folder, { ".env": "secret", ".loams/admin-token": "secret" });
    expect(
      Buffer.from(await packed(folder))
        .toString()
        .match(/public|secret|shop/g),
    ).toEqual(["public"]);
  });

  test.each([
    ["../loams.toml", "leads out of the site's folder"],
    ["..", "leads out of the site's folder"],
    ["../dist-private/key.txt", "leads out of the site's folder"],
    [".hop/key.txt", "leads out of the site's folder"],
    [".env", "to what is never published"],
    ["gone.txt", "leads nowhere"],
    ["link", "leads nowhere"],
    [".", "to a folder that holds it"],
  ])("fails on a link to %s, and names it", async (target, cause) => {
    const folder = siteProject({ ...PAGE, ".env": "secret" });
    write(folder, { "dist-private/key.txt": "secret" });
    symlinkSync("../dist-private", join(folder, "dist/.hop"));
    symlinkSync(target, join(folder, "dist/link"));
    await expect(build(folder)).rejects.toThrow(new RegExp(`www: error: "dist/link" is a link .*${cause}`));
  });

  test.each([
    [{ ".gitkeep": "" }, {}, '"dist" has no files to publish; build the site first'],
    [{ "a.html": "" }, { spa: true }, 'spa = true needs an index.html in "dist"'],
    [{ "\u00e9.txt": "", "e\u0301.txt": "" }, {}, "in two Unicode spellings"],
  ])("of %j with %j says what is wrong", async (files, settings, message) => {
    const folder = siteProject(files, settings);
    mkdirSync(join(folder, "dist/empty"));
    await expect(build(folder)).rejects.toThrow(message);
  });

  test("refuses a folder that is too large before reading it", async () => {
    const folder = siteProject({ "film.mp4": "" });
    truncateSync(join(folder, "dist/film.mp4"), 100 * LIMITS.appArtifactBytes);
    await expect(build(folder)).rejects.toThrow('"dist" comes to over 256 MiB');
  });
});

test("an artifact is unpacked without a copy, and a changed one is refused or stays within its bytes", async () => {
  const bytes = await packed(siteProject({ "index.html": "home" }));
  const change = fc.tuple(fc.nat(bytes.length - 1), fc.nat(255));
  const check = (changed) => {
    const { files, spans } = unpackArtifact(changed);
    for (const [name, file] of files) {
      const { start, length } = spans.get(name);
      expect(file.buffer).toBe(changed.buffer);
      expect(file).toEqual(changed.subarray(start, start + length));
    }
  };
  check(bytes);
  await fc.assert(
    fc.property(fc.array(change, { maxLength: 4 }), (changes) => {
      // With bytes on both sides, as a pooled buffer has.
      const changed = new Uint8Array([0, ...bytes, ...bytes]).subarray(1, bytes.length + 1);
      for (const [at, byte] of changes) changed[at] = byte;
      try {
        check(changed);
      } catch (error) {
        expect(error).toBeInstanceOf(LoamsError);
      }
    }),
    { numRuns: 500 },
  );
});

describe("a site's manifest", () => {
  const parse = (keys, overrides = {}) =>
    parseManifest(
      {
        project: "shop",
        functions: { www: { contract: "static", dir: "dist", ...keys } },
        environments: { production: { functions: { www: overrides } } },
      },
      () => undefined,
    );

  test.each([{}, { runner: "supervisor" }, { runner: "process" }, { runner: "static", burst: false }])(
    "with %j has the static runner",
    (keys) => {
      expect(settingsOf(parse(keys), "www", "development").runner).toBe("static");
      expect(settingsOf(parse({}, keys), "www", "production").runner).toBe("static");
    },
  );

  test.each([
    [{ runner: "lambda" }, "runner"],
    [{ runner: "knative" }, "runner"],
    [{ burst: "lambda" }, "burst"],
    [{ vars: { A: "b" } }, "vars"],
    [{ network: { allow: [] } }, "network"],
    [{ knative: { min_instances: 1 } }, "knative"],
    [{ limits: { memory_mb: 64, wall_ms: 1000 } }, "limits.memory_mb"],
  ])("with %j is told what to remove", (keys, key) => {
    const line = (at) => new RegExp(`^loams.toml: ${at}.www.${key}: .*static site.*; remove it$`);
    expect(() => parse(keys)).toThrow(line("functions"));
    expect(() => parse({}, keys)).toThrow(line("environments.production.functions"));
  });

  test("is granted no service", () => {
    expect(() => parse({ secrets: ["KEY"] })).toThrow(/functions.www.secrets: .*static site.*; remove it$/);
  });
});
