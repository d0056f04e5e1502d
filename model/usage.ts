import type { Revision } from "./revision.ts";

/** What one call used. Start-up and idle CPU ride on a call's record, but are no part of `cpuUsec`. */
export interface Usage {
  cpuUsec: number;
  /** True when it is no reading: a share among calls that overlapped, or a bound. */
  cpuEstimated: boolean;
  /** CPU that starting the instance took. */
  compileUsec: number;
  /** CPU that the instance used with no call in flight. */
  overheadUsec: number;
  fuel?: number;
  region?: string;
  providerBilledMs?: number;
}

/** The one record of a call that started. Times are in milliseconds since the epoch. */
export interface UsageRecord {
  revision: Revision;
  invocationId: string;
  startedAt: number;
  endedAt: number;
  usage: Usage;
}

/** A sandbox that has exited. Its cgroup stays readable until `release` is called. */
export interface FinishedSandbox {
  cgroupPath: string;
  org: string;
  /** Empty if it held functions of several. */
  project: string;
  finishedAt: number;
  release(): void;
}
