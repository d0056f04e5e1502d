/** A limit on memory that the kernel enforces, in a cgroup beneath the tests' own. */
import { randomUUID } from "node:crypto";
import {
  accessSync,
  constants,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmdirSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { cgroupLayout } from "../../sandbox/cgroup-layout.ts";
import { atEnd } from "../support/cleanup.ts";
import { BIN, unlessGone } from "../support/machine.ts";

const { legacyMemory } = cgroupLayout(
  readFileSync("/proc/self/cgroup", "utf8"),
  readFileSync("/proc/self/mountinfo", "utf8"),
);

/** For `skipIf`. Under v2 the cgroup that holds the tests could not pass the controller down. */
export function lacksCap() {
  try {
    accessSync(legacyMemory, constants.W_OK);
    return false;
  } catch {
    process.stderr.write("Skipping the limits, which need root and cgroup v1's memory controller.\n");
    return true;
  }
}

/** The words that run `loams` with so much memory for itself and all that it starts. */
export function cappedLoams(megabytes, descriptors = "hard") {
  const folder = join(legacyMemory, `limits-${randomUUID()}`);
  mkdirSync(folder);
  atEnd(() => vi.waitFor(() => remove(folder), { timeout: 20_000 }));
  writeFileSync(join(folder, "memory.limit_in_bytes"), `${megabytes}M`);
  writeFileSync(join(folder, "memory.swappiness"), "0");
  const script = `echo 0 > "$0/tasks" && ulimit -n ${descriptors} && exec "$@"`;
  return ["bash", "-c", script, folder, process.execPath, BIN];
}

/** A server's own watcher may be removing the same ones. */
function remove(folder) {
  for (const entry of unlessGone(() => readdirSync(folder, { withFileTypes: true })) ?? [])
    if (entry.isDirectory()) remove(join(folder, entry.name));
  unlessGone(() => rmdirSync(folder));
}

export function peakMegabytesOf(pid) {
  return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
}

export function cpuSecondsOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return (Number(fields[11]) + Number(fields[12])) / 100;
}
