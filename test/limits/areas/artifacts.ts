import { randomFillSync } from "node:crypto";
import { linkSync, mkdirSync, readdirSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { zipSync } from "fflate";
import { stringify } from "smol-toml";
import { expect } from "vitest";
import { indexWith } from "../../../model/artifact.ts";
import { sha256 } from "../../../model/digest.ts";
import { scratch } from "../../support/cleanup.ts";
import { get, open } from "../../support/http.ts";
import { project } from "../../support/loams.ts";
import { siteProject } from "../../support/site.ts";
import { GIB, list, MIB, named, ok, padded, together } from "../requests.ts";

const APP_INDEX = indexWith({ app: { protocol: "http1" } });
const LISTENER = 'require("node:http").createServer((_, to) => to.end("up")).listen(process.env.PORT)';

function zipOf(index, files) {
  const all = {
    "artifact.json": Buffer.from(JSON.stringify(index)),
    "workerd.mjs": Buffer.of(),
    "node.mjs": Buffer.of(),
  };
  const zip = zipSync({ ...all, ...files }, { level: 0 });
  return Buffer.from(zip.buffer, zip.byteOffset, zip.length);
}

function zipOfSize(index, bytes) {
  const around = zipOf(index, { filler: Buffer.of() }).length;
  return zipOf(index, { filler: Buffer.alloc(bytes - around) });
}

/** Zips that are made by hand, as any client of the control API may. */
export function artifacts(rig) {
  const upload = (zip, org = "default") => rig.api("PUT", `/v1/artifacts/${sha256(zip)}?org=${org}`, zip);
  const inChunks = (zip) => {
    const headers = { authorization: `Bearer ${rig.server.operator}`, "transfer-encoding": "chunked" };
    return ok(
      get(`${rig.server.adminUrl}/v1/artifacts/${sha256(zip)}`, { method: "PUT", headers, body: zip }),
    );
  };
  const stream = (bytes, { token = rig.server.operator, org = "default", isDeclared } = {}) =>
    padded(`${rig.server.adminUrl}/v1/artifacts/${"0".repeat(64)}?org=${org}`, "", bytes, {
      method: "PUT",
      isDeclared,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/zip" },
    });

  rig.limit(
    "a fetch artifact",
    { under: 64 * MIB, over: 250 * MIB, refusal: /^413.*limit of 64 MiB/, costly: true },
    (bytes) => upload(zipOfSize(indexWith({}), bytes)),
  );

  rig.limit("its files", { under: 5000, over: 60_000, refusal: /^400.*more than 5000 files/ }, (count) =>
    upload(
      zipOf(
        indexWith({}),
        named(count - 3, () => Buffer.of()),
      ),
    ),
  );

  for (const isDeclared of [true, false])
    rig.limit(
      `any other artifact, ${isDeclared ? "with its length" : "in chunks"}`,
      { under: 256 * MIB, over: 20 * GIB, refusal: /^413.*limit of 256 MiB/, costly: true },
      (bytes) =>
        bytes > GIB
          ? stream(bytes, { isDeclared })
          : (isDeclared ? upload : inChunks)(zipOfSize(APP_INDEX, bytes)),
    );

  rig.limit(
    "uploads that wait in one org",
    { under: 64, over: 500, refusal: /^429/, costly: true },
    async (count) => {
      const zip = zipOfSize(APP_INDEX, 1000);
      const headers = {
        authorization: `Bearer ${rig.server.operator}`,
        "content-length": zip.length,
        expect: "100-continue",
      };
      const uploads = list(count, () =>
        open(`${rig.server.adminUrl}/v1/artifacts/${sha256(zip)}`, { method: "PUT", headers }),
      );
      // None has a body until all have been let in or refused, and a further request has been answered.
      await Promise.all(
        uploads.map(({ outgoing }) => new Promise((resolve) => outgoing.once("continue", resolve))),
      );
      if (count > 64) await Promise.any(uploads.map(({ head }) => head));
      for (const { outgoing } of uploads) outgoing.end(zip);
      await together(count, async (i) =>
        ok({ status: (await uploads[i].head).resume().statusCode, text: "" }),
      );
    },
  );

  rig.takes("an artifact in chunks, which waits in a file that leaves no trace", {}, async () => {
    await inChunks(zipOfSize(APP_INDEX, MIB));
    expect(readdirSync(rig.server.data).filter((name) => name.startsWith("upload"))).toEqual([]);
  });

  const NO_ZIP = { refusal: /^400.*Not a Loams artifact/, costly: true, cpuSeconds: 30 };
  rig.refuses("eight of the largest at once, in chunks", NO_ZIP, () => together(8, () => stream(256 * MIB)));

  rig.refuses("the same from a token that may not upload", { refusal: /^403/ }, async () => {
    const { token } = (await rig.api("POST", "/v1/tokens", { role: "viewer" })).json;
    await together(8, () => stream(256 * MIB, { token }));
  });

  rig.takes("the largest from eight orgs at once", { costly: true }, async () => {
    const zip = zipOfSize(APP_INDEX, 256 * MIB);
    await together(8, (i) => rig.api("POST", "/v1/orgs", { name: `org${i}` }));
    await together(8, (i) => upload(zip, `org${i}`));
  });
}

/** Folders that the CLI builds and deploys. */
export function largeBuilds(rig) {
  const called = async (folder, path = "/") => ok(get((await rig.deploy(folder)).url + path));
  const noise = (bytes) => randomFillSync(Buffer.alloc(bytes));
  const app = (files = {}) =>
    scratch({
      "loams.toml": stringify({
        project: "app",
        functions: { app: { contract: "http-port", entry: "a.cjs" } },
      }),
      "a.cjs": LISTENER,
      ...files,
    });
  const sparse = (folder, path, bytes) => {
    truncateSync(join(folder, path), bytes);
    return folder;
  };

  rig.limit(
    "a file that a function imports",
    { under: 20 * MIB, over: 100 * MIB, refusal: "limit of 64 MiB" },
    async (bytes) => {
      const source =
        'import bytes from "./a.bin"; export default { fetch: () => Response.json(bytes.byteLength) };';
      const folder = project("bundled", { app: { source } });
      linkSync(join(scratch({ a: noise(bytes) }), "a"), join(folder, "src/a.bin"));
      expect((await called(folder)).json).toBe(bytes);
    },
  );

  rig.limit(
    "a site's bytes",
    { under: 255 * MIB, over: 20 * GIB, refusal: "over 256 MiB" },
    async (bytes) => {
      const { bytes: served } = await called(
        sparse(siteProject({ "a.bin": "" }), "dist/a.bin", bytes),
        "/a.bin",
      );
      expect(served.length).toBe(bytes);
    },
  );

  rig.limit(
    "a site's files and folders",
    { under: 200_000, over: 2e6, refusal: "more than 200000 files" },
    (count) => {
      const folder = siteProject(named(999, String, "0/"));
      for (let i = 1; i < count / 1000; i++) symlinkSync("0", join(folder, `dist/${i}`));
      return called(folder, `/${count / 1000 - 1}/998`);
    },
  );

  rig.limit(
    "an app's packed bytes",
    { under: 250 * MIB, over: 1000 * MIB, refusal: "limit of 256 MiB" },
    (bytes) => {
      const folder = app({ 0: noise(50 * MIB) });
      for (let i = 1; i < bytes / (50 * MIB); i++) linkSync(join(folder, "0"), join(folder, String(i)));
      return called(folder);
    },
  );

  rig.limit(
    "an app's unpacked bytes",
    { under: 1020 * MIB, over: 20 * GIB, refusal: "over 200000 files or 1024 MiB" },
    (bytes) => called(sparse(app({ "a.bin": "" }), "a.bin", bytes)),
  );

  rig.limit("an app's files", { under: 199_000, over: 400_000, refusal: "over 200000 files" }, (count) => {
    const folder = app();
    for (let i = 0; i < count; i += 1000) {
      mkdirSync(join(folder, String(i)));
      const first = join(scratch({ a: "" }), "a");
      for (let j = 1; j < 1000; j++) linkSync(first, join(folder, `${i}/${j}`));
    }
    return called(folder);
  });
}
