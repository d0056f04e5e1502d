import { access, constants, mkdir, readFile, rmdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { systemCodeOf } from "../model/errors.ts";
import type { CgroupLayout } from "./cgroup-layout.ts";

const SLICE = "loams.slice";

/** The cgroup of one sandbox. Under v1, that is a folder in each of several hierarchies. */
export interface Scope {
  cpu: string | undefined;
  memory: { path: string; version: 1 | 2 } | undefined;
  /** The files that a process writes `0` to, in order to join. */
  entrances: string[];
  /** Can be asked once. It does nothing where there is no such controller. */
  limitMemory(bytes: number): Promise<void>;
  /** Kills whatever has left the sandbox's process group. */
  kill(): Promise<void>;
  remove(): Promise<void>;
}

interface Controller {
  root: string;
  version: 1 | 2;
}

/** Makes cgroups beneath the server's own, as far as the machine allows. */
export class Cgroups {
  readonly #unified: string | undefined;
  readonly #memory: Controller | undefined;
  readonly #pids: Controller | undefined;

  private constructor(
    unified: string | undefined,
    memory: Controller | undefined,
    pids: Controller | undefined,
  ) {
    this.#unified = unified;
    this.#memory = memory;
    this.#pids = pids;
  }

  /** `ownPids` are the processes that may be moved: the server and, if it has one, its launcher. */
  static async open(layout: CgroupLayout, ownPids: number[]): Promise<Cgroups> {
    const unified = await ifWritable(layout.unified);
    const find = async (name: string, legacy: string | undefined): Promise<Controller | undefined> => {
      if (unified && (await delegate(name, unified, ownPids).catch(() => false)))
        return { root: unified, version: 2 };
      const root = await ifWritable(legacy);
      return root === undefined ? undefined : { root, version: 1 };
    };
    return new Cgroups(
      unified,
      await find("memory", layout.legacyMemory),
      await find("pids", layout.legacyPids),
    );
  }

  get countsCpu(): boolean {
    return this.#unified !== undefined;
  }

  get limitsMemory(): boolean {
    return this.#memory !== undefined;
  }

  get limitsTasks(): boolean {
    return this.#pids !== undefined;
  }

  /** The folders under which all scopes lie. */
  get slices(): string[] {
    return [...new Set([this.#unified, this.#memory?.root, this.#pids?.root])].flatMap((root) =>
      root ? join(root, SLICE) : [],
    );
  }

  /** `tasks` bounds processes and threads together. */
  async create(org: string, id: string, memoryBytes?: number, tasks?: number): Promise<Scope> {
    const below = (root: string): string => join(root, SLICE, `tenant-${org}.slice`, `fn-${id}.scope`);
    const cpu = this.#unified && below(this.#unified);
    const memory = this.#memory && { path: below(this.#memory.root), version: this.#memory.version };
    const pids = tasks === undefined ? undefined : this.#pids && below(this.#pids.root);
    const folders = [...new Set([cpu, memory?.path, pids])].filter((path) => path !== undefined);
    const scope: Scope = {
      cpu,
      memory,
      // Under v1, moving one thread spares the kernel a global lock, and the joiner has only one.
      entrances: folders.map((path) => join(path, path === cpu ? "cgroup.procs" : "tasks")),
      limitMemory: async (bytes) => memory && limitMemory(memory.path, memory.version, bytes),
      kill: async () => (cpu ? writeFile(join(cpu, "cgroup.kill"), "1").catch(() => {}) : undefined),
      // What is still busy now is left to the reaper.
      remove: async () => void (await Promise.allSettled(folders.map((path) => rmdir(path)))),
    };
    await Promise.all(folders.map(makeScope));
    if (memory?.version === 2) await enableFor(memory.path, "memory");
    if (memoryBytes !== undefined) await scope.limitMemory(memoryBytes);
    if (pids && this.#pids?.version === 2) await enableFor(pids, "pids");
    if (pids) await writeFile(join(pids, "pids.max"), String(tasks));
    return scope;
  }
}

/** Another server in the same cgroup may remove an empty slice at the moment that this one needs it. */
function makeScope(path: string): Promise<unknown> {
  return mkdir(path, { recursive: true }).catch(() => mkdir(path, { recursive: true }));
}

async function limitMemory(scope: string, version: 1 | 2, bytes: number): Promise<void> {
  await writeFile(join(scope, version === 2 ? "memory.max" : "memory.limit_in_bytes"), String(bytes));
  // These files are missing where swap is not accounted.
  const [swapFile, swapLimit] =
    version === 2 ? ["memory.swap.max", 0] : ["memory.memsw.limit_in_bytes", bytes];
  await writeFile(join(scope, swapFile), String(swapLimit), { flag: "r+" }).catch((error) => {
    if (systemCodeOf(error) !== "ENOENT") throw error;
  });
}

async function enableFor(scope: string, controller: string): Promise<void> {
  for (const slice of [dirname(dirname(scope)), dirname(scope)]) await enable(controller, slice);
}

function enable(controller: string, cgroup: string): Promise<void> {
  return writeFile(join(cgroup, "cgroup.subtree_control"), `+${controller}`);
}

/**
 * Under v2 a cgroup that holds processes can't pass a controller down. So a server that has its
 * cgroup to itself moves into a leaf of it. One that shares it, with a shell for example, stays.
 */
async function delegate(controller: string, own: string, ownPids: number[]): Promise<boolean> {
  const words = async (file: string): Promise<string[]> =>
    (await readFile(join(own, file), "utf8")).match(/\S+/g) ?? [];
  if (!(await words("cgroup.controllers")).includes(controller)) return false;
  const members = await words("cgroup.procs");
  if (members.every((pid) => ownPids.includes(Number(pid)))) {
    const leaf = join(own, "server.scope");
    await mkdir(leaf, { recursive: true });
    for (const pid of members) await writeFile(join(leaf, "cgroup.procs"), pid);
  } else if (controller === "pids" && !(await words("cgroup.subtree_control")).includes("memory")) {
    // The kernel would allow this one, by making the cgroup a threaded one, beneath which no scope can be entered.
    return false;
  }
  await enable(controller, own);
  return true;
}

async function ifWritable(cgroup: string | undefined): Promise<string | undefined> {
  if (cgroup === undefined) return undefined;
  const checks = [cgroup, join(cgroup, "cgroup.procs")].map((path) => access(path, constants.W_OK));
  return Promise.all(checks).then(
    () => cgroup,
    () => undefined,
  );
}
