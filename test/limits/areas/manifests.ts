/** Each value goes through `loams deploy`, so one at its limit has also passed the server and started an instance. */
import { appendFileSync, readFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { beforeAll, expect } from "vitest";
import { scratch } from "../../support/cleanup.ts";
import { get } from "../../support/http.ts";
import { project, serve } from "../../support/loams.ts";
import { GIB, list, MIB, named, ok, text } from "../requests.ts";

const TICKED = "export default { fetch: (_, env) => Response.json(env), scheduled() {} };";
const LISTENER = `require("node:http").createServer((_, to) => to.end(String(process.argv.length))).listen(process.env.PORT)`;

/** With a comment. A file of gigabytes is sparse. */
export function grow(path, bytes, comment = "#") {
  if (bytes >= GIB) truncateSync(path, bytes);
  else appendFileSync(path, `\n${comment}`.padEnd(bytes - statSync(path).size, "x"));
}

export function manifests(rig) {
  const shop = (settings, rest) => project("shop", { app: { source: TICKED, ...settings } }, rest);
  const called = async (folder) => ok(get(`${(await rig.deploy(folder)).url}/`));
  beforeAll(() => rig.allow({ hosts: ["*.shop.example"], memory_mb: 65_536 }));

  rig.limit(
    "a manifest's bytes",
    { under: MIB, over: 1.5 * GIB, refusal: "is larger than 1 MiB" },
    (bytes) => {
      const folder = shop();
      grow(join(folder, "loams.toml"), bytes);
      return called(folder);
    },
  );

  rig.limit("a manifest's levels", { under: 32, over: 100_000, refusal: "nested more than 32" }, (levels) => {
    const folder = shop({ contract: "typed", source: "export default () => null;" });
    const schedule = `[schedules.s]\nfunction = "app"\ncron = "0 0 1 1 *"\ninput${".a".repeat(levels - 3)} = 1`;
    appendFileSync(join(folder, "loams.toml"), `\n${schedule}`);
    return rig.deploy(folder);
  });

  rig.limit(
    "a settings file's bytes",
    { under: MIB, over: 1.5 * GIB, refusal: "is larger than 1 MiB" },
    async (bytes) => {
      const path = join(scratch({ "server.toml": "" }), "server.toml");
      grow(path, bytes);
      if (bytes > MIB) return rig.cli("serve", "--data", scratch(), "--config", path);
      return (await serve({ args: ["--config", path] })).stop();
    },
  );

  rig.limit(
    "functions in a project",
    { under: 1000, over: 20_000, refusal: "1 to 1000 functions" },
    (count) => {
      const functions = named(count, () => ({ contract: "static", dir: "d" }));
      return called(scratch({ "loams.toml": stringify({ project: "many", functions }), "d/index.html": "" }));
    },
  );

  rig.limit(
    "vars of a function",
    { under: 256, over: 50_000, refusal: "at most 256 entries" },
    async (count) => {
      const vars = named(count, () => "v");
      expect((await called(shop({ vars }))).json).toEqual(vars);
    },
  );

  rig.limit(
    "characters of a var",
    { under: 32_768, over: 1e6, refusal: "at most 32768 characters" },
    async (length) => {
      expect((await called(shop({ vars: { A: text(length) } }))).json.A).toHaveLength(length);
    },
  );

  rig.takes("as many of the longest vars as a manifest holds, in a function and in an app", {}, async () => {
    const vars = named(31, () => text(32_768));
    expect((await called(shop({ vars }))).json).toEqual(vars);
    await called(shop({ vars, contract: "http-port", source: LISTENER }));
  });

  rig.limit("network.allow", { under: 256, over: 40_000, refusal: "at most 256 entries" }, (count) =>
    called(shop({ network: { allow: list(count, (i) => `h${i}.example`) } })),
  );

  rig.limit("hosts", { under: 100, over: 40_000, refusal: "at most 100 entries" }, (count) =>
    called(shop({ hosts: list(count, (i) => `h${i}.shop.example`) })),
  );

  for (const key of ["cpu_ms", "wall_ms"])
    rig.limit(key, { under: 86_400_000, over: 1e15, refusal: "at most 86400000" }, (ms) =>
      called(shop({ limits: { [key]: ms } })),
    );

  rig.limit("the most memory_mb", { under: 65_536, over: 1e12, refusal: "at most 65536" }, (memory_mb) =>
    called(shop({ limits: { memory_mb } })),
  );

  rig.limit("the least memory_mb", { under: 32, over: 1, refusal: "at least 32" }, (memory_mb) =>
    called(shop({ limits: { memory_mb } })),
  );

  rig.limit("a host label", { under: 63, over: 10_000, refusal: "at most 63 characters" }, async (length) => {
    const name = text(length - "--label--dev".length);
    const manifest = stringify({ project: "label", functions: { [name]: { entry: "app.ts" } } });
    await rig.deploy(scratch({ "loams.toml": manifest, "app.ts": TICKED }));
    await ok(get(`${rig.server.url}/`, { headers: { host: `${name}--label--dev.localhost` } }));
  });

  rig.limit("names under one key", { under: 100, over: 20_000, refusal: "at most 100 entries" }, (count) => {
    const names = (prefix) => list(count, (i) => prefix + i);
    return called(shop({ kv: names("K"), buckets: names("B"), state: names("s"), publishes: names("t") }));
  });

  const commanding = async (words) => {
    const manifest = {
      project: "shop",
      functions: { app: { contract: "http-port", command: ["node", "a.cjs", ...words] } },
    };
    const { text: seen } = await called(scratch({ "loams.toml": stringify(manifest), "a.cjs": LISTENER }));
    expect(Number(seen)).toBe(2 + words.length);
  };
  rig.limit("words of a command", { under: 256, over: 100_000, refusal: "at most 256 words" }, (count) =>
    commanding(list(count - 2, () => "w")),
  );
  rig.limit(
    "characters of its words",
    { under: 8192, over: 100_000, refusal: "at most 8192 characters" },
    (length) => commanding(list(Math.floor(1e6 / length), () => text(length))),
  );

  rig.takes("a build's log is cut to what the server takes", {}, async () => {
    const source = list(20, (i) => `import "./${text(2000)}${i}";`).join("\n");
    await expect(
      rig.deploy(
        project(
          "broken",
          named(10, () => ({ source })),
        ),
      ),
    ).rejects.toThrow("Could not build");
    expect((await rig.api("GET", "/v1/projects/broken/deployments")).json[0].build_log).toHaveLength(65_536);
  });

  rig.refuses("a manifest that is all mistakes", { refusal: /… and \d+ more/ }, () => {
    const folder = shop();
    const path = join(folder, "loams.toml");
    const overrides = list(90_000, (i) => `f${i.toString(36)}={}`).join("\n");
    appendFileSync(
      path,
      `${list(990, (i) => `[functions.g${i}]`).join("\n")}\n[environments.production.functions]\n${overrides}`,
    );
    expect(readFileSync(path).length).toBeLessThan(MIB);
    return called(folder);
  });
}
