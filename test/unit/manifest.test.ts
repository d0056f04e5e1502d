import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { loadProject } from "../../builder/project.ts";
import { LoamsError } from "../../model/errors.ts";
import { parseManifest, settingsOf } from "../../model/manifest.ts";
import { loadConfig } from "../../server/config.ts";
import { scratch } from "../support/cleanup.ts";
import { ROOT } from "../support/machine.ts";

const CLEAN = 'project = "shop"\n\n[functions.api]\nentry = "src/api.ts"\n';
const load = (manifest) =>
  loadProject(scratch({ "loams.toml": manifest, "src/api.ts": "", "src/workflows.ts": "" })).manifest;

describe("the manifest", () => {
  test("reads the same with a BOM, CRLF and comments", () => {
    expect(load(`\ufeff# mine\n${CLEAN}`.replaceAll("\n", " # note\r\n"))).toEqual(load(CLEAN));
  });

  test.each([
    [Buffer.from(`\ufeff${CLEAN}`, "utf16le"), "loams.toml: is not UTF-8"],
    [`${CLEAN}vars = {`, /^loams.toml:5:\d+: /],
    [`${CLEAN}#${"x".repeat(1 << 20)}`, "larger than 1 MiB"],
    [
      `${CLEAN}[functions.a_b]\nentry = "src/api.ts"\n[functions.a-b]\nentry = "src/api.ts"`,
      "same host name",
    ],
    [CLEAN.replace("api]", `${"a".repeat(60)}]`), "DNS allows 63"],
  ])("names the cause of bad file %#", (manifest, message) => {
    expect(() => load(manifest)).toThrow(message);
  });

  test("gives every problem at once, with its key and the nearest known one", () => {
    const wrong =
      'project = "Shop"\n[functions.api]\nentry = "gone.ts"\nlimits = { cpu_sm = 1, wall_ms = "1" }\n[environments.production.functions.apy]';
    const lines = [
      "project: must be lower-case",
      "functions.api.limits.wall_ms: must be a",
      'functions.api.limits.cpu_sm: unknown key; did you mean "cpu_ms"?',
      'functions.api.entry: there is no file "gone.ts"',
      'environments.production.functions.apy: unknown function; did you mean "api"?',
    ];
    for (const line of lines) expect(() => load(wrong)).toThrow(`loams.toml: ${line}`);
  });

  test("the manual's example is valid, and its overrides go key by key", () => {
    const manifest = load(
      /```toml\n(.*?)```/s.exec(readFileSync(join(ROOT, "docs/functions.md"), "utf8"))[1],
    );
    const development = settingsOf(manifest, "api", "development");
    expect(development.limits).toEqual(settingsOf(load(CLEAN), "api", "development").limits);
    expect(settingsOf(manifest, "api", "production")).toEqual({
      ...development,
      vars: { GREETING: "welcome" },
    });
  });

  test("any document is either taken or refused with a message", async () => {
    const key = fc.constantFrom(
      "project",
      "functions",
      "api",
      "entry",
      "limits",
      "vars",
      "environments",
      "production",
      "constructor",
    );
    const anything = fc.anything({ key, maxDepth: 4 });
    await fc.assert(
      fc.property(fc.dictionary(key, anything), (document) => {
        try {
          expect(parseManifest(document, () => undefined).project).toBe(document.project);
        } catch (error) {
          expect(error).toBeInstanceOf(LoamsError);
        }
      }),
    );
  });
});

describe("the server's settings", () => {
  test("flags beat variables, which beat the file, whose paths count from its folder", () => {
    const folder = scratch({ "s.toml": 'data = "d"\nport = 1\nadmin_port = 1\nservices_port = 1' });
    const env = { LOAMS_PORT: "2", LOAMS_ADMIN_PORT: "2", LOAMS_CGROUPS: "FALSE", LOAMS_HOST: "" };
    expect(loadConfig({ flags: { port: "0" }, env, file: join(folder, "s.toml") })).toMatchObject({
      port: 0,
      admin_port: 2,
      services_port: 1,
      cgroups: false,
      host: "127.0.0.1",
      data: join(folder, "d"),
    });
  });

  test.each([
    [{ port: "80a" }, {}, "--port: must be a"],
    [{}, { LOAMS_SANDBOX: "docker" }, 'LOAMS_SANDBOX: must be "bubblewrap" or "runsc"'],
    [{}, {}, "--data DIR"],
  ])("a bad one is named as it was given (%j, %j)", (flags, env, message) => {
    expect(() => loadConfig({ flags, env })).toThrow(message);
  });
});

test.each([
  ["", "lambda"],
  ["burst = false", undefined],
  ['runner = "lambda"', undefined],
  ['burst = "process"', "process"],
])("with the override %o, production bursts to %s", (override, burst) => {
  const manifest = load(`${CLEAN}burst = "lambda"\n[environments.production.functions.api]\n${override}`);
  expect(settingsOf(manifest, "api", "production").burst).toBe(burst);
  expect(settingsOf(manifest, "api", "development").burst).toBe("lambda");
});
