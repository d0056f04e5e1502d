import type { Notice } from "../../model/instance-protocol.ts";
import type { Revision } from "../../model/revision.ts";
import type { ObjectDisk } from "../../model/workers/object-disk.ts";
import type { FunctionLog } from "../logs/function-log.ts";
import type { Stacks } from "../logs/stacks.ts";
import type { Code } from "./engine.ts";

/** A revision in one instance, which it has to itself unless it is packed. */
export interface Member {
  revision: Revision;
  code: Code;
  stacks: Stacks;
  log: FunctionLog;
  /** If the revision has any. */
  secrets: Record<string, string> | undefined;
  /** For its Durable Objects. Without one they are in memory, which is only for seeing that the code loads. */
  disk?: ObjectDisk | undefined;
  /** One of its calls has come to its end with the instance still alive. */
  onServed(): void;
  /** The instance has ended by its fault. */
  onFault(message: string): void;
  /** It has cost the other members their instance, or may have. */
  onNuisance(): void;
}

export function logFor({ log }: Member, notice: Notice): void {
  if (notice[0] !== "log") return;
  const [, invocationId, level, message] = notice;
  log.console({ level, message, invocationId: invocationId ?? undefined });
}
