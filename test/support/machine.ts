import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BIN = join(ROOT, "bin/loams.js");

export const TOOLS = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "loams/tools");

/** For Node, where it only drives the tests. Memory is less scarce here than CPU time. Servers run as a user's would. */
export const FEWER_COLLECTIONS = ["--min-semi-space-size=32", "--max-semi-space-size=64"];

process.env.PATH += `:${TOOLS}`;

/** With no credentials to find, the doctor asks no server. */
function askDoctor() {
  const env = {
    PATH: process.env.PATH,
    XDG_CONFIG_HOME: "/nonexistent",
    XDG_CACHE_HOME: join(TOOLS, "../.."),
  };
  return String(spawnSync(process.execPath, [BIN, "doctor", "--json"], { env, cwd: tmpdir() }).stdout);
}

// CI asks once, for all test files.
if (import.meta.main) console.log(askDoctor());

let findings;

/** A line of `loams doctor`, or else a program on the path. */
function lackOf(name) {
  findings ??= JSON.parse(process.env.TEST_DOCTOR_FINDINGS ?? askDoctor());
  const finding = findings.find((it) => it.name === name);
  if (finding) return finding.remedy;
  return spawnSync("sh", ["-c", `command -v ${name}`]).status === 0 ? null : `install ${name}`;
}

export function has(name) {
  return lackOf(name) === null;
}

/** For `skipIf`. Says how to get what is missing. */
export function lacks(...names) {
  const missing = names.filter((name) => !has(name));
  for (const name of missing) {
    process.stderr.write(
      `Skipping what needs ${name}: ${lackOf(name)}. scripts/install-tools.sh installs every program.\n`,
    );
  }
  return missing.length > 0;
}

/** For reading /proc, where a process, a thread or a descriptor may go at any moment. */
export function unlessGone(read) {
  try {
    return read();
  } catch (error) {
    // A process that has ended but is not yet reaped refuses, rather than being absent.
    if (!["ENOENT", "ESRCH", "EACCES"].includes(error.code)) throw error;
  }
}

export function descendantsOf(pid) {
  const childrenOf = (thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").match(/\d+/g);
  const threads = unlessGone(() => readdirSync(`/proc/${pid}/task`)) ?? [];
  const children = threads.flatMap((thread) => unlessGone(() => childrenOf(thread)) ?? []);
  return children.map(Number).flatMap((child) => [child, ...descendantsOf(child)]);
}

export function workerdsOf(pid) {
  const nameOf = (child) => unlessGone(() => readFileSync(`/proc/${child}/comm`, "utf8"));
  return descendantsOf(pid).filter((child) => nameOf(child) === "workerd\n");
}

export function isAlive(pid) {
  try {
    return !/^State:\s+Z/m.test(readFileSync(`/proc/${pid}/status`, "utf8"));
  } catch {
    return false;
  }
}

export function residentBytes(pid) {
  return 1024 * Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
}

/** The folders of the cgroups that sandboxes among these processes are in. */
export function scopesOf(pids) {
  const names = new Set(
    pids.flatMap((pid) => readFileSync(`/proc/${pid}/cgroup`, "utf8").match(/fn-\w+\.scope/g) ?? []),
  );
  const find = (name) => execFileSync("find", ["/sys/fs/cgroup", "-name", name], { encoding: "utf8" });
  return [...names].flatMap((name) => find(name).trim().split("\n"));
}
