/** Joins where promises are kept to who works on their tasks. */

import { z } from "zod";
import type { Clock } from "../../model/clock.ts";
import type { Gateway } from "../../model/internal-call.ts";
import { LIMITS } from "../../model/limits.ts";
import type { LogEntry, Logger } from "../../model/log.ts";
import { PlacementName } from "../../model/names.ts";
import { ALONE, type Peers } from "../../model/peers.ts";
import { Message } from "../../model/resonate.ts";
import type { LogSource, Placement } from "../../model/revision.ts";
import type { Store } from "../../store/store.ts";
import { FunctionNotes } from "../notes.ts";
import type { Backend, BackendEvents } from "./backend.ts";
import { Dispatcher } from "./dispatcher.ts";
import { Embedded } from "./embedded/embedded.ts";
import type { OutsideSettings } from "./outside/connection.ts";
import { Pollers } from "./pollers.ts";
import { Runs } from "./runs.ts";
import { Versions } from "./targets.ts";
import { Worker, type WorkerParts } from "./worker.ts";

const Polled = z.object({ placement: PlacementName, address: z.string(), message: Message });

interface DurableParts {
  store: Store;
  gateway: Gateway;
  outside: OutsideSettings | undefined;
  onCreated: BackendEvents["onCreated"];
  redact(placement: Placement, text: string): string;
  recall(placement: Placement): Promise<void>;
  vouchFor: WorkerParts["vouchFor"];
  log(source: LogSource, entry: LogEntry): void;
  peers?: Peers;
  clock: Clock;
  logger: Logger;
}

export interface Durable {
  runs: Runs;
  worker: Worker;
  pollers: Pollers;
  /** To be called once functions can be. */
  start(): Promise<void>;
  /** An org has been suspended or resumed, or has revoked a key. */
  review(org: string): void;
  /** Starts no more replays. */
  stop(): void;
  close(): Promise<void>;
}

export async function openDurable(parts: DurableParts): Promise<Durable> {
  const { store, gateway, peers = ALONE, logger } = parts;
  const pollers = new Pollers();
  const announce = peers.announcer("polled", Polled, (it) =>
    pollers.send(it.placement, it.address, it.message),
  );
  const onMessage: BackendEvents["onMessage"] = (placement, address, message) =>
    announce({ placement, address, message });
  const wake = (placement: Placement): void => dispatcher.wake(placement);
  const wakeWorker = peers.waker("worker", "tasks", PlacementName, wake);
  const backend = await backendOf({ ...parts, onReady: peers.has("worker") ? wake : wakeWorker, onMessage });
  const shared = { ...parts, backend, onMessage, versions: new Versions(store.deployments, gateway) };
  const worker = new Worker({ ...shared, notes: new FunctionNotes(parts.log) });
  const dispatcher = new Dispatcher({ backend, worker, logger, orgOf: (name) => store.orgs.get(name) });
  store.sweeper.add((now) => store.runs.sweep(now.getTime() - LIMITS.endedRunMs));
  return {
    runs: new Runs(shared),
    worker,
    pollers,
    async start() {
      if (!peers.has("worker")) return;
      await backend.start();
      dispatcher.start();
    },
    review(org) {
      pollers.review(org);
      dispatcher.review();
    },
    stop() {
      dispatcher.stop();
      backend.stop?.();
    },
    close: () => dispatcher.close().then(() => backend.close()),
  };
}

async function backendOf(parts: DurableParts & BackendEvents): Promise<Backend> {
  if (!parts.outside) return new Embedded(parts);
  const { Outside } = await import("./outside/outside.ts");
  const outside = new Outside(parts.outside, parts);
  parts.store.sweeper.add(() => outside.checkRuns());
  return outside;
}
