import { join } from "node:path";
import { FairShare } from "../../model/fair-share.ts";
import { INSTANCE_PATHS } from "../../model/instance-protocol.ts";
import { Sandboxes } from "../../sandbox/sandboxes.ts";
import { openDoor } from "../../services/door.ts";
import { systemResolver } from "../../services/resolver.ts";
import { atEnd, scratch } from "./cleanup.ts";

/** What the server would lend a resident runner. */
export async function residentHost(overrides = {}) {
  const codeRoot = scratch();
  const sandboxes = await Sandboxes.open({ owner: codeRoot, useCgroups: true });
  atEnd(sandboxes.close);
  const door = { policyOf: () => [], sockets: new FairShare(100), resolverOf: () => systemResolver };
  return {
    sandboxes,
    codeRoot,
    appPaths: [],
    appDisk: new FairShare(2 ** 30),
    wasm: { hostPath: undefined, compiledRoot: scratch() },
    spareSandboxes: 1,
    idleMs: 60_000,
    durableIdleMs: 30_000,
    memoryBytes: 2 ** 32,
    openDoor: (revision, working) => openDoor(revision, join(working, INSTANCE_PATHS.door), door),
    secrets: { redact: (_placement, text) => text },
    isSuspended: () => false,
    log() {},
    finished: (sandbox) => sandbox.release(),
    logger: console,
    ...overrides,
  };
}
