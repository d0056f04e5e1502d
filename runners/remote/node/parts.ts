import type { LogEntry, Logger } from "../../../model/log.ts";
import type { Artifact, InvocationContext, Revision, Runner, Usage } from "../../runner.ts";

/** A call that started on this node. Times are in milliseconds since the epoch. */
interface SettledCall {
  revision: Revision;
  context: InvocationContext;
  startedAt: number;
  endedAt: number;
  usage: Usage | undefined;
}

/** What a node lends the part of it that gateways speak to. */
export interface NodeParts {
  /** Its own. Whoever made them closes them. */
  runners: ReadonlyMap<string, Runner>;
  artifacts: { get(org: string, digest: string): Promise<Artifact> };
  /** Gives a promise if this node has not followed the store's changes as far as the gateway has. */
  catchUp(position: number): Promise<void> | undefined;
  /** Throws a `LoamsError` if the store no longer allows the revision. */
  check(revision: Revision): void;
  isServed(revisionId: string): boolean;
  /** As far as it has followed the store, no active deployment has had it lately. False if it is out of touch. */
  isWithdrawn(revisionId: string): boolean;
  /** Once for each call that started, also if its gateway has gone. */
  onSettled(call: SettledCall): void;
  /** Writes to a function's log. */
  log(revision: Revision, entry: LogEntry): void;
  redact(revision: Revision, text: string): string;
  /** How busy the processors have been since it was last asked. */
  readCpu(): { busy: number; processors: number };
  /** Past this, from 0 to 1, the node counts as saturated. */
  saturated: number;
  /** Calls at once, of all orgs together. */
  capacity: number;
  /** What all instances together may hold. */
  memoryBytes: number;
  /** The sandbox that is in force, for people. */
  isolation: string;
  logger: Logger;
  /** The time between pings, and between reports. The waits before a revision is let go are counted in it. */
  beatMs?: number;
}
