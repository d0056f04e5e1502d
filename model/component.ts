/** A function whose entry is a WebAssembly component. Its contract is `wasi-http`. */
import { GRANT_FIELDS } from "./grants.ts";
import type { Problem } from "./problems.ts";
import { keysOf } from "./static-manifest.ts";

/** The one file of its artifact. */
export const COMPONENT_FILE = "component.wasm";

const NO_SERVICES = "a Wasm component reaches only HTTP, its vars and its secrets; remove it";
const ON_NODES = 'a Wasm component runs only on the runner "supervisor"; remove it';

export function isComponentPath(entry: unknown): boolean {
  return typeof entry === "string" && /\.wasm$/i.test(entry);
}

/** Of a function's own table, or of an environment's overrides for it. */
export function* componentProblems(
  at: readonly string[],
  table: unknown,
  isComponent: boolean,
): Generator<Problem> {
  const keys = keysOf(table);
  if (!isComponent) {
    if ("fuel" in keysOf(keys.limits))
      yield { path: [...at, "limits", "fuel"], cause: "is only for a Wasm component; use cpu_ms" };
    return;
  }
  for (const key of ["runner", "burst"])
    if (["lambda", "knative", "process"].some((runner) => runner === keys[key]))
      yield { path: [...at, key], cause: ON_NODES };
  for (const key of ["durable", ...Object.keys(GRANT_FIELDS)])
    if (key !== "secrets" && key in keys) yield { path: [...at, key], cause: NO_SERVICES };
}
