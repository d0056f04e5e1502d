/** Runs a `fetch` function in workerd, which starts with nothing and is then fed its code, vars and secrets. */
import { createRequire } from "node:module";
import type { Isolation } from "../../../sandbox/sandboxes.ts";
import { Spares } from "../../../sandbox/spares.ts";
import type { Engine, ResidentHost } from "../../resident/engine.ts";
import { forFetch } from "../../resident/fetch-engine.ts";
import { serialize } from "./capnp.ts";
import { workerdConfig } from "./config.ts";

/** Lines of workerd's own C++ log, and the native stack and heap dump that follow a crash. */
const NOISE = /^\S+\.(?:c\+\+|h):\d+: |^stack: |^\s*\d+: 0x|^<---|^\[\d+:0x|^\*\*\* |^#|^-+ Native|\] RAW: /;
const BEFORE_UNCAUGHT =
  /^\S+\.rs:\d+: error: Uncaught exception: (?:\S+:\d+: failed: )?(?:remote\.)?(?:jsg\.)?/;

export function workerdPath(): string {
  const workerd: { default: string } = createRequire(import.meta.url)("workerd");
  return workerd.default;
}

export function workerdEngine(host: ResidentHost, isolation: Isolation): Engine {
  const command = { isolation, program: workerdPath(), args: ["serve", "--control-fd=1", "--binary", "-"] };
  // gVisor uses CPU while its program waits, and the next function would be charged for hours of that.
  const spares = new Spares(host.sandboxes, command, isolation === "runsc" ? 0 : host.spareSandboxes);
  return {
    ...forFetch(host),
    protocols: ["websocket"],
    isolation,
    packs: true,
    hasDurableObjects: true,
    // Its allocator would wake every second. gVisor's own helpers would go on waking.
    dozes: isolation !== "runsc",
    launch: (members) => ({ spares, input: serialize(workerdConfig(members)) }),
    forAuthor: (line) => (NOISE.test(line) ? "" : line.replace(BEFORE_UNCAUGHT, "Uncaught ")),
    serveOnly: (orgs) => spares.keepOnly(orgs),
    close: () => spares.close(),
  };
}
