import { readFileSync } from "node:fs";
import { join } from "node:path";
import { project } from "./loams.ts";
import { ROOT } from "./machine.ts";

export const STORES_APP = readFileSync(join(ROOT, "test/fixtures/stores.js"), "utf8");

export function storesProject(name, runner = "supervisor") {
  return project(name, { app: { source: STORES_APP, runner, kv: ["KV"], buckets: ["BUCKET"] } });
}

/** What came of each of the steps, which are `[binding, method, ...arguments]`. */
export async function steps(url, all) {
  const response = await fetch(url, { method: "POST", body: JSON.stringify(all) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
