import type { Environment } from "../../model/names.ts";
import type { PromiseState } from "../../model/resonate.ts";

interface InSpace {
  project: string;
  environment: Environment;
  id: string;
  /** Of its durable function or step. */
  name: string | null;
  state: PromiseState;
  created_at: number;
}

/** Times are in milliseconds since 1970, as in Resonate's protocol. */
export interface DurableTables {
  /** What Loams knows of a run, wherever its promises are kept. */
  runs: InSpace & {
    /** When it settled, or else when it times out. */
    ends_at: number;
    /** It is kept until the run ends. */
    deployment: string | null;
    replays: number;
    cpu_usec: number;
    failure: string | null;
    /** Microseconds by promise id. */
    step_cpu: string;
  };
  /** Each with its task. Empty while an outside Resonate server keeps them. */
  promises: InSpace & {
    run: string;
    timeout_at: number;
    settled_at: number | null;
    /** When it must next be looked at, though nobody asks. */
    wake_at: number | null;
    /** Since when its task has waited to be sent to a worker. */
    ready_at: number | null;
    /** The process that has its task's lease. */
    holder: string | null;
    bytes: number;
    progress: string;
    tags: string;
    value: string;
    param: string;
  };
}
