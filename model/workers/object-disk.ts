/** The folder of a Worker's Durable Objects, which the store lends to one instance at a time. */
import type { LogSource } from "../revision.ts";

/** The same for all revisions of a function in an environment. */
export type DiskOwner = Omit<LogSource, "version">;

/** The instance that has the folder. */
export interface DiskWriter {
  /** Holds it still, so that its files can be copied as they are at one moment. */
  freeze(): void;
  thaw(): void;
  stop(reason: "replaced" | "full"): void;
}

export interface ObjectDisk {
  folder: string;
  /** Makes the ids of its objects, and so keeps callers from working one out. */
  key: string;
  attach(writer: DiskWriter): void;
  /** To be called once nothing that could write is left. */
  release(): void;
}

export interface ObjectDisks {
  /** Waits for those who came before, of whom one that lingers is stopped. Rejects if the org's data is over its quota. */
  claim(owner: DiskOwner): Promise<ObjectDisk>;
  isClaimed(owner: DiskOwner): boolean;
}
