import type { Isolation } from "../../sandbox/sandboxes.ts";
import { appEngine } from "../resident/app/engine.ts";
import type { ResidentHost } from "../resident/engine.ts";
import { ResidentRunner } from "../resident/resident-runner.ts";
import type { Runner } from "../runner.ts";
import { wasmEngine } from "./wasm/engine.ts";
import { workerdEngine } from "./workerd/engine.ts";

/** The default runner: each revision is a workerd process, an isolate in one, a Wasm host or an app, in a sandbox on this node. */
export function supervisor(host: ResidentHost, isolation: Isolation): Runner {
  const engines = {
    fetch: workerdEngine(host, isolation),
    "http-port": appEngine(host, isolation),
    "wasi-http": wasmEngine(host, isolation),
  };
  return new ResidentRunner("supervisor", "workerd", engines, host);
}
