/** Finds what a member's servers, living or dead, have on the machine. Each thing is a line of text. */
import { existsSync, globSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../model/digest.ts";
import { cgroupLayout } from "../../sandbox/cgroup-layout.ts";
import { descendantsOf, isAlive, unlessGone } from "../support/machine.ts";

/** All else in a data folder is temporary. A node also keeps the artifacts that it has fetched. */
const LASTING =
  /^(?:admin-token|knative-(?:installation|stamp-key)|secrets\.key|loams\.sqlite(?:\.lock)?)$|^(?:compiled|artifacts|objects\/(?:artifacts|blobs))\//;

const read = (path) => unlessGone(() => readFileSync(path, "utf8")) ?? "";
const scopePrefixOf = ({ data }) => `fn-${sha256(data).slice(0, 8)}`;

export function censusOf(member) {
  const { data, temporary } = member;
  const isOwn = (text) => [data, temporary, scopePrefixOf(member)].some((mark) => text.includes(mark));
  const ownLines = (path) => read(path).split("\n").filter(isOwn);
  const traceOf = (pid) =>
    read(`/proc/${pid}/cmdline`) +
    read(`/proc/${pid}/cgroup`) +
    unlessGone(() => readlinkSync(`/proc/${pid}/cwd`));
  const pids = readdirSync("/proc").filter(
    (name) => /^\d+$/.test(name) && isOwn(traceOf(name)) && isAlive(name),
  );
  const roots = Object.values(cgroupLayout(read("/proc/self/cgroup"), read("/proc/self/mountinfo")));
  const scopes = roots.filter(Boolean).map((root) => `${root}/loams.slice/*/${scopePrefixOf(member)}*`);
  const code = join(data, "code");
  return [
    ...pids.map((pid) => `process ${pid} ${read(`/proc/${pid}/comm`).trim()}`),
    ...globSync(scopes).map((path) => `cgroup ${path}`),
    ...ownLines("/proc/net/unix").map((line) => `socket ${line.split(" ").at(-1)}`),
    ...ownLines("/proc/self/mountinfo").map((line) => `mount ${line.split(" ")[4]}`),
    ...readdirSync(temporary).map((name) => `temporary ${join(temporary, name)}`),
    ...(existsSync(code) ? globSync(`${code}/????????????-??????`) : []).map((path) => `code ${path}`),
  ];
}

/** For a server that has stopped with all its records acknowledged. */
export function strayFilesOf({ data }) {
  return readdirSync(data, { recursive: true, withFileTypes: true })
    .filter((entry) => !entry.isDirectory())
    .map((entry) => join(entry.parentPath, entry.name).slice(data.length + 1))
    .filter((path) => !LASTING.test(path))
    .map((path) => `file ${join(data, path)}`);
}

/** The processes of each instance. */
export function instancesOf({ server }) {
  const byScope = Map.groupBy(
    descendantsOf(server.child.pid),
    (pid) => /fn-\w+\.scope/.exec(read(`/proc/${pid}/cgroup`))?.[0],
  );
  byScope.delete(undefined);
  return [...byScope.values()];
}

/** The process that would clean up after the server. */
export function watchersOf({ server }) {
  return descendantsOf(server.child.pid).filter((pid) => read(`/proc/${pid}/cmdline`).includes("reaper.sh"));
}
