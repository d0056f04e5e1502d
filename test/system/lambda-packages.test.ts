/** What goes to Lambda for an app, and what is kept from going. */
import { execFileSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { createGzip } from "node:zlib";
import * as fc from "fast-check";
import { zipSync } from "fflate";
import { pack } from "tar-stream";
import { describe, expect, test } from "vitest";
import { packTree } from "../../builder/tree.ts";
import { TREE_FILE } from "../../model/app.ts";
import { indexWith, packArtifact, unpackArtifact } from "../../model/artifact.ts";
import { MIB } from "../../model/limits.ts";
import { DEFAULT_LIMITS } from "../../model/settings.ts";
import { examine } from "../../runners/lambda/app.ts";
import { Packages } from "../../runners/lambda/local/packages.ts";
import { entriesOf } from "../../runners/lambda/local/unzip.ts";
import { zipOf } from "../../runners/lambda/zip.ts";
import { scratch } from "../support/cleanup.ts";
import { upstream } from "../support/http.ts";
import { lambdaRunner, localLambda } from "../support/lambda.ts";
import { lacks } from "../support/machine.ts";

const START = { cwd: "", entry: "app.js", listens: false };
const REVISION = {
  id: "r",
  org: "acme",
  project: "shop",
  function: "app",
  environment: "production",
  version: "v",
  contract: "http-port",
  runner: "lambda",
  limits: DEFAULT_LIMITS,
  network: { allow: [] },
  vars: {},
};

const treeOf = (files) =>
  packTree(
    new Map(
      Object.entries(files).map(([path, text]) => [
        path,
        { type: "file", from: Buffer.from(text, "latin1") },
      ]),
    ),
  );
const artifactOf = (app, tree) =>
  unpackArtifact(
    packArtifact(indexWith({ app: { protocol: "http1", ...app } }), new Map([[TREE_FILE, tree]])),
  );
const file = (path, bytes, isExecutable = false) => ({ type: "file", path, isExecutable, content: [bytes] });
const unpack = async (zip, root = scratch()) =>
  (await new Packages(root).unpack({ ZipFile: Buffer.from(zip).toString("base64") })).folder;

function listing(folder) {
  return readdirSync(folder).map((name) => {
    const [path, stat] = [join(folder, name), lstatSync(join(folder, name))];
    if (stat.isSymbolicLink()) return [name, readlinkSync(path)];
    return [name, stat.mode, stat.isFile() ? readFileSync(path, "hex") : listing(path)];
  });
}

describe("before anything is published", () => {
  async function refusalOf(app, tree) {
    const requests = [];
    const host = await upstream((request, response) =>
      response.writeHead(400).end(String(requests.push(request.url))),
    );
    const credentials = { accessKeyId: "a", secretAccessKey: "b" };
    const runner = lambdaRunner(
      { region: "local", endpoint: `http://${host}`, credentials },
      { streams: true },
    );
    const error = await runner
      .deploy(REVISION, artifactOf(app, tree ?? (await treeOf({}))))
      .catch((it) => it);
    expect(requests).toEqual([]);
    return error.message;
  }

  test.each([
    [{ start: { cwd: "", command: ["python3", "app.py"] } }, /runs no `command`; give the app an `entry`/],
    [{ image: `example.test/app@sha256:${"0".repeat(64)}` }, /can't run an image; .* Knative/],
    [{ start: START, protocol: "h2c" }, /only over HTTP\/1\.1; remove protocol = "h2c"/],
  ])("%j is refused", async (app, message) => {
    expect(await refusalOf(app)).toMatch(message);
  });

  test("a tree that passes 250 MB only with the layer is refused", async () => {
    const tar = pack();
    tar.entry({ name: "app/", type: "directory" });
    Readable.from(Array(133).fill(Buffer.alloc(MIB))).pipe(
      tar.entry({ name: "app/model.bin", size: 133 * MIB }, () => tar.finalize()),
    );
    const tree = Buffer.concat(await tar.pipe(createGzip({ level: 1 })).toArray());
    expect(await refusalOf({ start: START }, tree)).toMatch(
      /more than the 13\d MB .* 250 MB; .*\.loamsignore/,
    );
  });

  test("a tree that is none is refused", async () => {
    expect(await refusalOf({ start: START }, Buffer.from("text"))).toMatch(/^the app's files can't be read/);
  });
});

test("only an addon that has no build for Lambda's processor is warned of", async () => {
  const [arm64, x64] = ["\xb7", "\x3e"].map((machine) => `\x7fELF${"\0".repeat(14)}${machine}\0`);
  const tree = await treeOf({
    "node_modules/both/prebuilds/linux-arm64/a.node": arm64,
    "node_modules/both/prebuilds/linux-x64/a.node": x64,
    "node_modules/@img/split-linux-arm64/a.node": arm64,
    "node_modules/@img/split-darwin-arm64/a.node": "\xcf\xfa\xed\xfe",
    "node_modules/both/node_modules/compiled/build/a.node": x64,
  });
  expect(await examine({ start: START, tree }, MIB, "arm64")).toMatch(
    /code in node_modules\/both\/node_modules\/compiled\/build\/a\.node\. If .* --cpu=arm64/,
  );
});

test("where Lambda can't stream, an app answers all the same", async () => {
  const runner = lambdaRunner((await localLambda()).connection, { streams: false });
  const source =
    "module.exports = { listen() {}, handle: (request, response) => response.end(request.url) };";
  await runner.deploy(REVISION, artifactOf({ start: START }, await treeOf({ "app.js": source })));
  const seen = [];
  const note = (it) => seen.push(String(it)) > 0;
  const { usage } = await runner.invoke(
    { invocationId: "i", revisionId: REVISION.id, deadline: Date.now() + 30_000 },
    { method: "GET", scheme: "http", target: "/a?b", headers: ["host", "shop.test"], body: null },
    { head: note, data: note, end: note, fail: note },
  ).settled;
  expect([seen, usage.compileUsec > 0]).toEqual([["200", "/a?b", ""], true]);
});

describe("the local Lambda", () => {
  test.skipIf(lacks("unzip"))("unpacks a zip as unzip does", async () => {
    const entry = fc.oneof(
      fc.constant({ type: "folder" }),
      fc.constantFrom("../a", "/opt/b", "c d").map((target) => ({ type: "link", target })),
      fc.tuple(fc.uint8Array({ size: "large" }), fc.boolean()).map((it) => file("", ...it)),
    );
    const property = fc.asyncProperty(fc.array(entry, { minLength: 1 }), async (entries) => {
      const zip = await zipOf(entries.map((it, i) => ({ ...it, path: `${"d/".repeat(i % 3)}${i} x` })));
      const folder = scratch();
      writeFileSync(join(folder, "a.zip"), zip);
      execFileSync("unzip", ["-q", "a.zip", "-d", "out"], { cwd: folder });
      expect(listing(await unpack(zip))).toEqual(listing(join(folder, "out")));
    });
    await fc.assert(property, { seed: 4, numRuns: 20 });
  });

  test("reads a zip of more entries than the old format counts", () => {
    const names = Array.from({ length: 66_000 }, (_, i) => [`f${i}`, new Uint8Array()]);
    expect([...entriesOf(Buffer.from(zipSync(Object.fromEntries(names), { level: 0 })))]).toHaveLength(
      66_000,
    );
  });

  test("writes nothing outside the package, by name or through a link", async () => {
    const [root, outside] = [scratch(), scratch({ kept: "as it was" })];
    const link = (path, target) => ({ type: "link", path, target });
    const bytes = Buffer.from("changed");
    for (const entries of [
      [file("../escaped", bytes)],
      [link("a", outside), file("a/kept", bytes)],
      [link("a", outside), link("a/new", "x")],
      [link("a", join(outside, "kept")), file("a", bytes)],
    ])
      await expect(unpack(await zipOf(entries), root)).rejects.toThrow("Could not unzip");
    await expect(unpack(bytes, root)).rejects.toThrow("Could not unzip");
    expect([readdirSync(root), readdirSync(outside)]).toEqual([[], ["kept"]]);
    expect(readFileSync(join(outside, "kept"), "utf8")).toBe("as it was");
  });
});
