import { join } from "node:path";
import { BUNDLE } from "../../model/artifact.ts";
import { BOOTSTRAP, INSTANCE_PATHS } from "../../model/instance-protocol.ts";
import { varsOf } from "../../model/workers/protocol.ts";
import { V8S_OWN } from "../logs/stacks.ts";
import { appEngine } from "../resident/app/engine.ts";
import type { Engine, ResidentHost } from "../resident/engine.ts";
import { forFetch } from "../resident/fetch-engine.ts";
import { ResidentRunner } from "../resident/resident-runner.ts";
import { heapFlags } from "../resident/room.ts";
import type { Runner } from "../runner.ts";

/** For debugging: each revision is a plain Node child, metered and limited, but with the server's own rights. */
export function processRunner(host: ResidentHost): Runner {
  const node: Engine = {
    ...forFetch(host),
    protocols: [],
    refusalOf: async ({ unsupported }) => unsupported.node && `can't run this build: ${unsupported.node}`,
    isolation: "none",
    launch: ([
      {
        revision: { kv, buckets, limits, ...revision },
      },
    ]) => ({
      program: process.execPath,
      args: [...heapFlags(limits.memory_mb), join(INSTANCE_PATHS.code, BOOTSTRAP.nodeMain)],
      config: JSON.stringify({ vars: varsOf(revision), kv, buckets, bundle: `./${BUNDLE.node}` }),
    }),
    forAuthor: (line) => (V8S_OWN.test(line) ? "" : line),
  };
  return new ResidentRunner("process", "node", { fetch: node, "http-port": appEngine(host, "none") }, host);
}
