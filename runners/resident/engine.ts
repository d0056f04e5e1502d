import type { Artifact, ArtifactIndex } from "../../model/artifact.ts";
import type { FairShare } from "../../model/fair-share.ts";
import type { LogEntry, Logger } from "../../model/log.ts";
import type { Revision } from "../../model/revision.ts";
import type { RunnerSecrets } from "../../model/secrets.ts";
import type { FinishedSandbox } from "../../model/usage.ts";
import type { ObjectDisk, ObjectDisks } from "../../model/workers/object-disk.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { Isolation, Sandboxes, SandboxSpec } from "../../sandbox/sandboxes.ts";
import type { Spares } from "../../sandbox/spares.ts";
import type { Protocol } from "../runner.ts";
import type { Line } from "./line.ts";

/** An artifact, unpacked beside the bootstrap. */
export interface Code {
  folder: string;
  index: ArtifactIndex;
  fileNames: string[];
  /** If the node has compiled it, for this revision or for another. Only the first to ask is given the CPU time. */
  compiled?: { takeCompileUsec(): number; discard(): void };
  remove(): Promise<void>;
}

/** A revision as an engine is to start it. */
export interface Placed {
  revision: Revision;
  code: Code;
  /** Among the members of its instance, from 0. */
  place: number;
  secrets: Record<string, string> | undefined;
  disk?: Pick<ObjectDisk, "key"> | undefined;
  /** Only where there are several. */
  noticeKey: string | undefined;
}

export type Several<T> = readonly [T, ...T[]];

/** `config` becomes a file in the working folder, until the program has read it. */
export type WrittenLaunch = Pick<SandboxSpec, "program" | "args" | "app"> & {
  env?: Record<string, string>;
  config: string;
  /** If others can reach the instance's way to the services: what it must then show to be served. */
  doorToken?: string | undefined;
};

/** For a program that is the same for all functions until it has read `input`, and so can be started ahead. */
export interface FedLaunch {
  spares: Spares;
  input: AsyncIterable<Uint8Array>;
}

/** How a resident runner runs one contract. */
export interface Engine {
  isolation: Isolation;
  protocols: readonly Protocol[];
  /** `goal` is what an instance must get through within them, such as "loading". */
  startLimits: { cpuMs: number; wallMs: number; goal: string };
  /** Whether the code of a revision that no route leads to is small enough to stay unpacked. */
  keepsRetiredCode: boolean;
  /** Whether one instance can have several members. Like the next, it takes a `FedLaunch`. */
  packs?: boolean;
  hasDurableObjects?: boolean;
  /** Whether it may be frozen between calls, since only a Durable Object runs then. */
  dozes?: boolean;
  /** Set if it measures each call itself, by an exact clock or not, and holds each to its limits. */
  reports?: "exact" | "sampled";
  /** What an instance may use beyond its members' limits. */
  ownMemoryMb?: number;
  /** Why it can't run the artifact, as the rest of a sentence about the runner. */
  refusalOf?(index: ArtifactIndex): Promise<string | undefined>;
  unpack(revision: Revision, artifact: Artifact): Promise<Code>;
  launch(members: Several<Placed>): FedLaunch | WrittenLaunch | Promise<WrittenLaunch>;
  /** For a sandbox that has said that it listens. */
  lineTo(sandbox: Sandbox, member: Placed): Promise<Line>;
  /** For a program that has no bundle to find a failure in: what its author should see of its last output. */
  lastWords?(complaint: string, code: Code): string;
  /** Is given the last output of an instance that has ended. If the next will be started differently, it says how. */
  learnFrom?(complaint: string, code: Code): string | undefined;
  /** A line on stderr without what concerns only the engine's insides. Empty if that is all of it. */
  forAuthor(line: string): string;
  /** Is told now and then which orgs have functions here, so that it keeps nothing ready for others. */
  serveOnly?(orgs: ReadonlySet<string>): void;
  /** Ends what it has under way, such as unpacking. */
  close?(): Promise<void>;
}

/** What the server lends a resident runner. */
export interface ResidentHost {
  sandboxes: Sandboxes;
  /** A folder of the runner's own. */
  codeRoot: string;
  /** What apps see of the machine, besides the system's programs. */
  appPaths: readonly string[];
  /** In bytes, for the files of all apps and the code of all components. */
  appDisk: FairShare;
  /** `compiledRoot` outlasts the server, and is on the file system of `codeRoot`. */
  wasm: { hostPath: string | undefined; compiledRoot: string };
  /** For this many orgs, a sandbox is kept ready for their next cold start. */
  spareSandboxes: number;
  idleMs: number;
  /** For a function with a `durable` module, whose runs need no instance while they wait. */
  durableIdleMs: number;
  /** For all its instances together. */
  memoryBytes: number;
  /** Serves a member's only ways out, on unix sockets beneath `working`. Returns the way to stop. */
  openDoor(revision: Revision, working: string, token?: string): Promise<() => void>;
  secrets: RunnerSecrets;
  disks: ObjectDisks;
  isSuspended(org: string): boolean;
  log(revision: Revision, entry: LogEntry): void;
  finished(sandbox: FinishedSandbox): void;
  logger: Logger;
}
