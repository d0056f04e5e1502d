import { execFile } from "node:child_process";
import { promisify } from "node:util";

const MICROSECONDS: Record<string, number> = { us: 1, ms: 1e3, s: 1e6 };

export interface Load {
  requests: number;
  perSecond: number;
  medianMicroseconds: number;
}

/** Throws if any request fails. */
export async function wrk(url: string, connections: number, seconds: number): Promise<Load> {
  const args = ["--threads=1", `--connections=${connections}`, `--duration=${seconds}s`, "--latency", url];
  const { stdout } = await promisify(execFile)("wrk", args);
  if (/Non-2xx|Socket errors/.test(stdout)) throw new Error(`Requests failed:\n${stdout}`);
  const [, median, unit = ""] = /50%\s+([\d.]+)(\w+)/.exec(stdout) ?? [];
  return {
    requests: Number(/(\d+) requests in/.exec(stdout)?.[1]),
    perSecond: Number(/Requests\/sec:\s+([\d.]+)/.exec(stdout)?.[1]),
    medianMicroseconds: Number(median) * (MICROSECONDS[unit] ?? Number.NaN),
  };
}
