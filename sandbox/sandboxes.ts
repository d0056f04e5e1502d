import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmod, mkdir, mkdtemp, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import { TREE_ROOT } from "../model/app.ts";
import { sha256 } from "../model/digest.ts";
import { INSTANCE_PATHS } from "../model/instance-protocol.ts";
import { LIMITS } from "../model/limits.ts";
import { cgroupLayout } from "./cgroup-layout.ts";
import { Cgroups, type Scope } from "./cgroups.ts";
import {
  bubblewrapCommand,
  type Confinement,
  FILTER_FD,
  INSIDE,
  type Mount,
  PROGRAMS,
  runscConfig,
} from "./confinement.ts";
import { librariesOf } from "./libraries.ts";
import { descriptorLimit } from "./machine.ts";
import { startReaper } from "./reaper.ts";
import { Sandbox, WORKING_FOLDER } from "./sandbox.ts";
import { seccompFilter } from "./seccomp.ts";
import { systemMounts } from "./system.ts";
import { behindShell, SHELL, scriptFor } from "./unwritten-env.ts";

const ENTER = fileURLToPath(import.meta.resolve("#package/sandbox/enter.sh"));
const NETWORK = fileURLToPath(import.meta.resolve("#package/sandbox/network.sh"));
const ARCHITECTURE = process.arch === "arm64" ? "arm64" : "x64";
const FILTERS = {
  engine: seccompFilter(ARCHITECTURE, "engine"),
  writer: seccompFilter(ARCHITECTURE, "writer"),
  app: seccompFilter(ARCHITECTURE, "app"),
};

/** Woken by a request, an app and its bridge then wait for a free processor and don't push the server off its own. */
const AS_BATCH = ["chrt", "--batch", "0"];

/** A socket's whole path has 107 bytes, and those beneath the scratch folder need the rest. */
const MOST_TMPDIR_BYTES = 48;

export type Isolation = "bubblewrap" | "runsc" | "none";

export interface SandboxSpec {
  isolation: Isolation;
  org: string;
  /** One of the server's own programs: workerd or Node. */
  program: string;
  args: string[];
  env: Record<string, string>;
  /** More variables, which are to lie in no file and on no command line. */
  unwrittenEnv?: Record<string, string> | undefined;
  /** Appears, read-only, as `code` in the working folder. */
  codeFolder?: string;
  /** More that appear so, by their paths from the working folder. */
  moreCode?: Record<string, string>;
  /** Appears as `disk` in the working folder, and may be written. */
  disk?: string | undefined;
  /** Only a program that `isFed` may go without, until it is. */
  memoryBytes?: number;
  /** Its stdin stays open for `Sandbox.feed`. */
  isFed?: boolean;
  /** For an app: its files, which appear read-only as `/app`, and what it sees of the host besides the system. */
  app?: { folder: string; hostPaths: readonly string[] } | undefined;
  /** For a build: the programs that it starts, whose libraries are all that it sees of the system. */
  build?: { programs: readonly string[] };
  /** Fills the working folder before the program starts. */
  prepare?(workingFolder: string): Promise<void>;
}

interface SandboxesOptions {
  /** The same on each start of one server, such as its data folder. What an earlier start left is removed. */
  owner: string;
  /** Without cgroups, CPU is read from `/proc` and memory is polled. */
  useCgroups: boolean;
  launcherPid?: number | undefined;
}

/** Starts sandboxes, and sees to it that none outlives the server. */
export class Sandboxes {
  readonly cgroups: Cgroups;
  readonly close: () => Promise<void>;
  readonly #scratch: string;
  readonly #runId: string;
  readonly #libraries = new Map<string, Mount[]>();
  #started = 0;

  private constructor(cgroups: Cgroups, scratch: string, runId: string, close: () => Promise<void>) {
    this.cgroups = cgroups;
    this.#scratch = scratch;
    this.#runId = runId;
    this.close = close;
  }

  static async open({ owner, useCgroups, launcherPid }: SandboxesOptions): Promise<Sandboxes> {
    const proc = (file: string): Promise<string> => readFile(`/proc/self/${file}`, "utf8");
    const layout = cgroupLayout(useCgroups ? await proc("cgroup") : "", await proc("mountinfo"));
    const cgroups = await Cgroups.open(layout, [process.pid, launcherPid ?? process.pid]);

    const ownerId = sha256(owner).slice(0, 8);
    const temporary = Buffer.byteLength(tmpdir()) <= MOST_TMPDIR_BYTES ? tmpdir() : "/tmp";
    const stale = (await readdir(temporary)).filter((name) => name.startsWith(`loams-${ownerId}-`));
    await Promise.allSettled(stale.map((name) => rm(join(temporary, name), { recursive: true })));
    const newScratch = (): Promise<string> => mkdtemp(join(temporary, `loams-${ownerId}-`));
    await (await startReaper(await newScratch(), `fn-${ownerId}`, cgroups.slices))();

    const scratch = await newScratch();
    const runId = ownerId + randomBytes(3).toString("hex");
    return new Sandboxes(cgroups, scratch, runId, await startReaper(scratch, `fn-${runId}`, cgroups.slices));
  }

  async start(spec: SandboxSpec): Promise<Sandbox> {
    this.#started += 1;
    const id = `${this.#runId}${this.#started}`;
    const folder = join(this.#scratch, String(this.#started));
    const scope = this.cgroups.create(
      spec.org,
      id,
      spec.memoryBytes,
      (spec.app ?? spec.build) && LIMITS.appTasks,
    );
    const command = this.#furnish(folder, id, spec);
    try {
      await Promise.allSettled([scope, command]);
      return await launch(await command, spec, folder, await scope);
    } catch (error) {
      await Promise.allSettled([scope.then((it) => it.remove()), rm(folder, { recursive: true })]);
      throw error;
    }
  }

  /** Lays out the sandbox's folder. Returns the command that starts it. */
  async #furnish(folder: string, id: string, spec: SandboxSpec): Promise<string[]> {
    const working = join(folder, WORKING_FOLDER);
    const listenerFolder = dirname(INSTANCE_PATHS.listener);
    const code = Object.entries({
      ...(spec.codeFolder && { [INSTANCE_PATHS.code]: spec.codeFolder }),
      ...spec.moreCode,
    });
    const makeWayFor = async ([path, from]: [string, string]): Promise<void> => {
      const to = join(working, path);
      await mkdir(spec.isolation === "none" ? dirname(to) : to, { recursive: true });
      if (spec.isolation === "none") await symlink(from, to);
    };
    await mkdir(join(working, listenerFolder), { recursive: true });
    const disk = Object.entries(spec.disk ? { [INSTANCE_PATHS.disk]: spec.disk } : {});
    await Promise.all([...[...code, ...disk].map(makeWayFor), spec.prepare?.(working)]);
    const commandOf = (program: string): string[] =>
      spec.unwrittenEnv ? behindShell([program, ...spec.args]) : [program, ...spec.args];
    if (spec.isolation === "none") return commandOf(spec.program);

    const shell = spec.unwrittenEnv ? [{ from: SHELL, to: SHELL }, ...(await this.#librariesOf(SHELL))] : [];
    const { app, build } = spec;
    const programs = [spec.program, ...(build?.programs ?? [])];
    const needed = [...(await Promise.all(programs.map((it) => this.#librariesOf(it)))).flat(), ...shell];
    const libraries = [...new Map(needed.map((mount) => [mount.to, mount])).values()];
    const system = app ? await systemMounts(join(folder, "etc"), app.hostPaths) : [];
    const program = join(PROGRAMS, basename(spec.program));
    const confinement: Confinement = {
      command: commandOf(program),
      env: spec.env,
      app: app && { network: NETWORK },
      build: build && { tmpBytes: spec.memoryBytes ?? 0 },
      mounts: [
        ...system,
        ...libraries.filter(({ to }) => !system.some((it) => to.startsWith(`${it.to}/`))),
        ...(app ? [{ from: app.folder, to: `/${TREE_ROOT}` }] : []),
        { from: spec.program, to: program },
        { from: working, to: INSIDE },
        ...code.map(([path, from]) => ({ from, to: join(INSIDE, path) })),
        ...disk.map(([path, from]) => ({ from, to: join(INSIDE, path), writable: true })),
        { from: join(working, listenerFolder), to: join(INSIDE, listenerFolder), writable: !build },
      ],
    };
    const scheduling = app ? AS_BATCH : [];
    if (spec.isolation === "bubblewrap") return [...scheduling, ...bubblewrapCommand(confinement)];

    // runsc has no user namespace to make its user the owner. The scratch folder keeps others out.
    await chmod(join(working, listenerFolder), 0o777);
    await mkdir(join(folder, "rootfs"));
    await writeFile(join(folder, "config.json"), JSON.stringify(runscConfig(confinement, descriptorLimit())));
    const flags = ["--ignore-cgroups", "--network=none", "--host-uds=all", `--root=${join(folder, "state")}`];
    return [...scheduling, "runsc", ...flags, "run", `--bundle=${folder}`, id];
  }

  async #librariesOf(program: string): Promise<Mount[]> {
    const libraries = this.#libraries.get(program) ?? (await librariesOf(program));
    this.#libraries.set(program, libraries);
    return libraries;
  }
}

async function launch(command: string[], spec: SandboxSpec, folder: string, scope: Scope): Promise<Sandbox> {
  const child = spawn("/bin/sh", [ENTER, join(folder, "pid"), ...scope.entrances, "--", ...command], {
    detached: true,
    cwd: join(folder, WORKING_FOLDER),
    env: spec.isolation === "none" ? spec.env : { PATH: `${process.env.PATH}:/usr/sbin:/sbin` },
    stdio: [
      spec.unwrittenEnv || spec.isFed ? "pipe" : "ignore",
      "pipe",
      "pipe",
      spec.isolation === "bubblewrap" ? "pipe" : "ignore",
    ],
  });
  const { pid, stdout, stderr } = child;
  if (pid === undefined || !stdout || !stderr) throw (await once(child, "error"))[0];
  if (spec.unwrittenEnv) child.stdin?.on("error", () => {}).end(scriptFor(spec.unwrittenEnv));
  const filterPipe = child.stdio[FILTER_FD];
  if (filterPipe instanceof Writable)
    filterPipe
      .on("error", () => {})
      .end(FILTERS[spec.app || spec.build ? "app" : spec.disk ? "writer" : "engine"]);
  try {
    return new Sandbox({ child, pid, stdout, stderr, folder, scope });
  } catch (error) {
    process.kill(-pid, "SIGKILL");
    throw error;
  }
}
