/** The functions that the run calls, and the projects that hold them. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { scratch } from "../support/cleanup.ts";

export const PROJECT = "faults";
export const WALL_MS = 15_000;
export const LARGE_BYTES = 2_000_000;
export const WRITES = ["kv", "state", "bucket", "publish"];

const sourceOf = (name) => readFileSync(join(import.meta.dirname, "functions", name), "utf8");

const WITH_SERVICES = { entry: "fetch.js", kv: ["KV"], buckets: ["BUCKET"] };
const ALL = ["call", "upload", ...WRITES];

/** `keys` are its table in the manifest. */
function target(name, keys, traits) {
  const given = { project: PROJECT, environment: "production", operations: ALL, isMetered: true, ...traits };
  const prefix = given.environment === "production" ? "fn" : "fn-dev";
  const path = `/${prefix}/${given.project}/${name}`;
  const pathOf = ({ operation, id, answerBytes = 0 }) => `${path}/${operation}/${id}?bytes=${answerBytes}`;
  return { name, keys, pathOf, ...given };
}

export function targetsOf({ witness, component, hasKnative }) {
  const withSecret = { ...WITH_SERVICES, secrets: ["KEY"] };
  const targets = [
    target("workerd", withSecret),
    target("workerd", withSecret, { environment: "development" }),
    target("packed-a", { ...WITH_SERVICES, isolation: "tenant" }),
    target("packed-b", { ...WITH_SERVICES, isolation: "tenant" }),
    target(
      "app",
      { contract: "http-port", dir: "app", entry: "app/app.js" },
      { operations: ["call", "upload"] },
    ),
    target("process", { ...WITH_SERVICES, runner: "process" }),
    target("lambda", { ...WITH_SERVICES, runner: "lambda" }),
    target("burst", { ...WITH_SERVICES, burst: "lambda", limits: { concurrency: 1 } }),
    target(
      "site",
      { contract: "static", dir: "site" },
      {
        operations: ["call"],
        isMetered: false,
        isStatic: true,
        pathOf: ({ answerBytes }) => `/fn/${PROJECT}/site/${answerBytes ? "large" : "small"}.json`,
      },
    ),
  ];
  // These two take seconds to deploy, so they are in a project that is deployed once.
  const apart = { project: "apart", environment: "development", operations: ["call"] };
  if (hasKnative) {
    const keys = { entry: "fetch.js", runner: "knative", knative: { widen_hosts: true } };
    targets.push(target("knative", keys, { ...apart, isMetered: false }));
  }
  if (component) {
    const pathOf = ({ id }) => `/fn-dev/apart/wasm/proxy?url=http://${witness}/ran/${id}`;
    targets.push(target("wasm", { entry: component }, { ...apart, pathOf, isPlain: true }));
  }
  return targets;
}

/** Each version has other artifacts than the last. */
export function folderOf(project, targets, witness, version) {
  const reaching = { vars: { WITNESS: witness }, network: { allow: [witness] } };
  const tableOf = ({ keys, isStatic }) =>
    isStatic ? keys : { ...reaching, ...keys, limits: { wall_ms: WALL_MS, ...keys.limits } };
  const own = targets.filter((it) => it.project === project);
  const functions = Object.fromEntries(own.map((it) => [it.name, tableOf(it)]));
  if (project === PROJECT) {
    const subscriptions = [{ topic: "news", max_attempts: 1000, backoff_ms: 50 }];
    functions.subscriber = { ...reaching, entry: "fetch.js", public: false, subscriptions };
  }
  const versionFile = `export const VERSION = ${version};\n`;
  return scratch({
    "loams.toml": stringify({ project, functions }),
    "fetch.js": sourceOf("fetch.js"),
    "version.js": versionFile,
    "app/app.js": sourceOf("app.js"),
    "app/version.js": versionFile,
    "app/package.json": '{ "type": "module" }',
    "site/small.json": JSON.stringify({ version }),
    "site/large.json": JSON.stringify({ version }).padEnd(LARGE_BYTES),
  });
}
