/** The examples' manifests and a Wrangler config, from their bytes to the settings that a deploy would send. */
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { parse, stringify } from "smol-toml";
import { expect, test } from "vitest";
import { readConfigFile } from "../../builder/workers/config-file.ts";
import { parseManifest, settingsOf } from "../../model/manifest.ts";
import { ENVIRONMENTS } from "../../model/names.ts";
import { Settings } from "../../model/settings.ts";
import { parseToml } from "../../model/toml.ts";
import { environmentsOf } from "../../model/workers/environments.ts";
import { impliedManifest } from "../../model/workers/implied-manifest.ts";
import { scratch, write } from "../support/cleanup.ts";
import { ROOT } from "../support/machine.ts";
import { byteDamage, damaged, damagedDocument, documentDamage, oddName } from "./damage.ts";
import { forAll, outcomeOf } from "./property.ts";

const OVERRIDDEN = `project = "shop"
functions.api = { entry = "api.ts", runner = "lambda", vars = { A = "a" }, network = { allow = ["a.example"] } }
functions.calc = { entry = "calc.wasm", runner = "supervisor", limits = { fuel = 5 } }
environments.production.functions.api = { burst = false, vars = { B = "b" }, limits = { cpu_ms = 5 } }
schedules.nightly = { function = "api", cron = "0 2 * * *", timezone = "Europe/Berlin", input = { a = 1 } }`;
const TEXTS = [
  OVERRIDDEN,
  ...globSync(join(ROOT, "examples/*/loams.toml"))
    .sort()
    .map((path) => readFileSync(path, "utf8")),
];
const WRANGLER = {
  name: "shop",
  main: "index.js",
  compatibility_date: "2026-09-01",
  vars: { A: { b: [1] } },
  assets: { directory: "public", run_worker_first: ["/api/*"] },
  triggers: { crons: ["0 2 * * 1"] },
  kv_namespaces: [{ binding: "KV", id: "1" }],
  services: [{ binding: "AUTH", service: "auth", props: { a: 1 } }],
  durable_objects: { bindings: [{ name: "ROOMS", class_name: "Room" }] },
  migrations: [{ tag: "v1", new_sqlite_classes: ["Room"] }],
  routes: [{ pattern: "shop.example/*" }],
  env: { production: { vars: { A: "b" } } },
};

/** The largest example is picked often, as it has most of the keys. */
const text = fc.oneof(
  fc.constantFrom(...TEXTS),
  fc.constantFrom(OVERRIDDEN, TEXTS.toSorted((a, b) => b.length - a.length)[0]),
);

const read = (bytes) => parseManifest(parseToml(Buffer.from(bytes), "loams.toml"), () => undefined);

async function expectDeployable(bytes) {
  const { value, refusal } = await outcomeOf(() => read(bytes));
  if (refusal) return expect(refusal.message).toMatch(/^loams\.toml:/);
  for (const name of Object.keys(value.functions))
    for (const environment of ENVIRONMENTS) {
      const { vars: _, ...settings } = settingsOf(value, name, environment);
      expect(Settings.safeParse({ ...settings, vars: {} }).error).toBeUndefined();
    }
}

export function manifests() {
  const folder = scratch();
  async function expectUnderstood(file, content) {
    write(folder, { [file]: content });
    const { value, refusal } = await outcomeOf(() => {
      const { document } = readConfigFile(folder, file);
      impliedManifest(document, file, undefined);
      return environmentsOf(document, file, { named: undefined, isDev: false });
    });
    if (refusal) expect(refusal.message).toContain(file);
    else expect(value.production.config.name).toBeTypeOf("string");
  }

  test("a var is read as it was written, or refused, whatever its name and text", () =>
    forAll(60, [fc.oneof(oddName, fc.constant("A")), fc.string({ unit: "binary" })], async (name, it) => {
      const written = stringify({
        project: "shop",
        functions: { api: { entry: "a.ts", vars: { [name]: it } } },
      });
      const { value } = await outcomeOf(() => read(written));
      if (value) expect(Object.entries(settingsOf(value, "api", "production").vars)).toEqual([[name, it]]);
      else expect(name !== "A" || it.includes("\0")).toBe(true);
    }));

  test("damaged bytes give settings that a server takes, or are refused by the file's name", () =>
    forAll(150, [text, byteDamage], (valid, damage) =>
      expectDeployable(damaged(Buffer.from(valid), damage)),
    ));

  test("so do odd names, wrong types, and repeated or nested parts", () =>
    forAll(200, [text, documentDamage], (valid, damage) =>
      expectDeployable(stringify(damagedDocument(parse(valid), damage))),
    ));

  test("any way of nesting far too deep is refused", () => {
    const ways = [
      (key, n) => `${key} = ${"[".repeat(n)}${"]".repeat(n)}`,
      (key, n) => `${key} = ${"{a=".repeat(n)}1${"}".repeat(n)}`,
      (key, n) => `${key}${".a".repeat(n)} = 1`,
      (key, n) => `[${key}${".a".repeat(n)}]`,
      (key, n) => `[[${key}${".a".repeat(n)}]]`,
    ];
    const key = fc.constantFrom("vars.A", "schedules.nightly.input", "functions.api.runner");
    return forAll(
      15,
      [fc.constantFrom(...ways), key, fc.constantFrom(70, 20_000)],
      async (way, key, depth) => {
        write(folder, { "wrangler.toml": way(key, depth) });
        for (const attempt of [() => read(way(key, depth)), () => readConfigFile(folder, "wrangler.toml")])
          expect((await outcomeOf(attempt)).refusal?.message).toMatch(/nested/);
      },
    );
  });

  test("a damaged Wrangler config is understood, or refused by the file's name", () =>
    forAll(40, [documentDamage, byteDamage], async (damage, moreDamage) => {
      const document = damagedDocument(WRANGLER, damage);
      await expectUnderstood("wrangler.toml", stringify(document));
      await expectUnderstood("wrangler.json", JSON.stringify(document));
      await expectUnderstood("wrangler.json", damaged(Buffer.from(JSON.stringify(WRANGLER)), moreDamage));
    }));
}
