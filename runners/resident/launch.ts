/** Starts the sandbox of an instance, with each member's code, secrets and doors. */
import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { INSTANCE_PATHS, pathsAt, SECRET_ENV_PREFIX } from "../../model/instance-protocol.ts";
import { MIB } from "../../model/limits.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { RunnerError } from "../runner.ts";
import type { Engine, FedLaunch, Placed, ResidentHost, Several, WrittenLaunch } from "./engine.ts";
import type { Member } from "./member.ts";

interface LaunchSpec {
  host: ResidentHost;
  engine: Engine;
  members: Several<Member & Placed>;
  memoryMb: number;
}

interface Launched {
  sandbox: Sandbox;
  /** To be called once the program has read its configuration. */
  onLoaded?(): Promise<void>;
}

type OpenDoors = (working: string, token?: string) => Promise<unknown>;

export async function launch(spec: LaunchSpec): Promise<Launched> {
  const { host, engine, members } = spec;
  const [{ revision }, ...others] = members;
  let doors: Promise<() => void>[] = [];
  const openDoors: OpenDoors = (working, token) => {
    doors = members.map(async (member) => {
      const { door, home } = pathsAt(member.place);
      await mkdir(dirname(join(working, door)), { recursive: true });
      return host.openDoor(member.revision, join(working, home), token);
    });
    return Promise.all(doors);
  };
  const closeDoors = (): void => {
    for (const door of doors) door.then((close) => close()).catch(() => {});
  };
  try {
    const how = await engine.launch(members);
    const launched = await ("input" in how ? feed(spec, how, openDoors) : start(spec, how, openDoors));
    const { sandbox } = launched;
    const project = others.every((it) => it.revision.project === revision.project) ? revision.project : "";
    void sandbox.exited.then(() => {
      closeDoors();
      handOver(host, sandbox, { org: revision.org, project });
    });
    return launched;
  } catch (error) {
    closeDoors();
    host.logger.error({ err: error, revision: revision.id }, "A sandbox could not be started");
    throw new RunnerError("NotProvisioned", "The node could not start a sandbox", { started: false });
  }
}

async function start(spec: LaunchSpec, how: WrittenLaunch, openDoors: OpenDoors): Promise<Launched> {
  const { host, engine, members, memoryMb } = spec;
  const [{ revision, code, secrets = {} }] = members;
  const { config, doorToken, ...program } = how;
  const variables = Object.entries(secrets).map(([name, value]) => [SECRET_ENV_PREFIX + name, value]);
  const sandbox = await host.sandboxes.start({
    isolation: engine.isolation,
    org: revision.org,
    env: {},
    ...program,
    unwrittenEnv: variables.length > 0 ? Object.fromEntries(variables) : undefined,
    codeFolder: code.folder,
    memoryBytes: memoryMb * MIB,
    async prepare(working) {
      await Promise.all([
        openDoors(working, doorToken),
        writeFile(join(working, INSTANCE_PATHS.config), config),
      ]);
    },
  });
  return { sandbox, onLoaded: () => rm(join(sandbox.workingFolder, INSTANCE_PATHS.config), { force: true }) };
}

async function feed(spec: LaunchSpec, { spares, input }: FedLaunch, openDoors: OpenDoors): Promise<Launched> {
  const [{ revision, disk }] = spec.members;
  const sandbox = await spares.take(revision.org, disk?.folder);
  try {
    await Promise.all([sandbox.limitMemory(spec.memoryMb * MIB), openDoors(sandbox.workingFolder)]);
    // It is not waited for, since the limits for loading have to be watched meanwhile.
    sandbox.feed(input).catch((error) => {
      spec.host.logger.error({ err: error, revision: revision.id }, "An instance's code could not be read");
    });
    return { sandbox };
  } catch (error) {
    void sandbox.discard();
    throw error;
  }
}

/** Leaves the cgroup of a sandbox that has exited to the meter's consumer. */
export function handOver(
  host: Pick<ResidentHost, "finished">,
  sandbox: Sandbox,
  { org, project }: Record<"org" | "project", string>,
): void {
  const { cgroupPath } = sandbox;
  const release = (): void => void sandbox.release();
  if (cgroupPath) host.finished({ cgroupPath, org, project, finishedAt: Date.now(), release });
  else release();
}
