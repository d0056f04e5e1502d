/** The last two steps of a typed call: its redacted record, and its entry in the audit log. */
import { LIMITS } from "../../model/limits.ts";
import type { Placement } from "../../model/revision.ts";
import { actorOf, type Execution, type Order, type Result, timeOf } from "../../model/typed/execution.ts";
import { masked } from "../../model/typed/masking.ts";
import type { Store } from "../../store/store.ts";
import type { Outcome } from "../outcome.ts";

export interface Ended {
  order: Order;
  /** As JSON. */
  input: string;
  lineage: readonly string[];
  startedAt: number;
  reply: { endedAt: number | undefined; isCancelled: boolean };
  result: Result;
  /** Unless no runner took it. */
  outcome: Outcome | undefined;
}

export class Recorder {
  readonly redact: (placement: Placement, text: string) => string;
  readonly #store: Pick<Store, "executions" | "audit">;

  constructor(store: Pick<Store, "executions" | "audit">, redact: Recorder["redact"]) {
    this.#store = store;
    this.redact = redact;
  }

  record({ order, input, lineage, startedAt, reply, result: { output, error }, outcome }: Ended): Execution {
    const { id, site, fn, caller, source } = order;
    const failure = reply.isCancelled ? "cancelled" : error?.started ? "failed" : "refused";
    const execution: Execution = {
      id,
      started_at: timeOf(id),
      environment: site.environment,
      function: fn.revision.function,
      version: fn.revision.version,
      deployment: site.deployment,
      source,
      endpoint: order.endpoint ?? null,
      schedule: order.schedule ?? null,
      parent_id: lineage.at(-1) ?? null,
      root_id: lineage[0] ?? id,
      correlation_id: order.correlationId,
      caller: { type: caller.type, subject: caller.subject, tenant: caller.tenant },
      status: error ? failure : "succeeded",
      error: error ? { code: error.code, message: error.message } : null,
      runner: outcome?.revision.runner ?? null,
      wall_ms: (outcome?.endedAt ?? reply.endedAt ?? startedAt) - startedAt,
      cpu_usec: outcome?.usage?.cpuUsec ?? null,
      input: this.#kept(site, input),
      output: this.#kept(site, output),
    };
    this.#store.executions.add(site, execution);

    const isDenied = error?.code === "FORBIDDEN";
    if (isDenied || (fn.typed?.risk !== "read" && execution.status !== "refused")) {
      const { environment, status, version } = execution;
      this.#store.audit.addCall(site.org, {
        project: site.project,
        actor: actorOf(caller),
        action: `${isDenied ? "denied" : "call"} ${execution.function}`,
        details: JSON.stringify({
          execution: id,
          environment,
          source,
          status,
          tenant: caller.tenant,
          version,
        }),
      });
    }
    return execution;
  }

  /** A part of a text could hold a part of a secret, so a long one is not kept at all. */
  #kept(placement: Placement, json: string | undefined): string | null {
    if (json === undefined || json.length > LIMITS.recordedValueLength) return null;
    try {
      return this.redact(placement, masked(json));
    } catch {
      return null;
    }
  }
}
