import type { ArtifactIndex, Engine as EngineName } from "../../model/artifact.ts";
import type { LogEntry, Logger } from "../../model/log.ts";
import type { Revision } from "../../model/revision.ts";
import type { FinishedSandbox } from "../../model/usage.ts";
import type { Isolation, Sandboxes } from "../../sandbox/sandboxes.ts";

/** An artifact, unpacked beside the bootstrap. */
export interface Code {
  folder: string;
  index: ArtifactIndex;
  fileNames: string[];
}

/** All that tells one resident runner from another: the program that it starts. */
export interface Engine {
  name: EngineName;
  isolation: Isolation;
  /** `config` becomes a file in the working folder, until the program has read it. */
  launch(revision: Revision, code: Code): { program: string; args: string[]; config: string };
  /** A line on stderr without what concerns only the engine's insides. Empty if that is all of it. */
  forAuthor(line: string): string;
}

/** What the server lends a resident runner. */
export interface ResidentHost {
  sandboxes: Sandboxes;
  /** A folder of the runner's own. */
  codeRoot: string;
  idleMs: number;
  /** For all its instances together. */
  memoryBytes: number;
  /** Serves an instance's only way out on a unix socket. Returns the way to stop. */
  openDoor(revision: Revision, socketPath: string): Promise<() => void>;
  log(revision: Revision, entry: LogEntry): void;
  finished(sandbox: FinishedSandbox): void;
  logger: Logger;
}
