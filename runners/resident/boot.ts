/** Starts a sandbox for one revision or several and waits until it answers, or finds out why it does not. */
import { randomBytes } from "node:crypto";
import { NOTICE_KEY_LENGTH } from "../../model/instance-protocol.ts";
import { MIB } from "../../model/limits.ts";
import type { Exit, Sandbox } from "../../sandbox/sandbox.ts";
import type { Engine, Placed, Several } from "./engine.ts";
import { launch } from "./launch.ts";
import type { Line } from "./line.ts";
import { type Attempt, explain, LoadError, type Passed } from "./load-failure.ts";
import { logFor, type Member } from "./member.ts";
import { Output } from "./output.ts";
import { memoryMbOf } from "./room.ts";

const LOOK_EVERY_MS = 50;
/** A program that has dropped its connections is given this long to exit, and so to say why. */
export const EXIT_GRACE_MS = 1000;

export interface Booted {
  sandbox: Sandbox;
  output: Output<Member>;
  lines: ReadonlyMap<Member, Line>;
  /** Resolves when the thread, which all members share, has been free to answer. */
  probe(): Promise<void>;
  memoryMb: number;
  reports: Engine["reports"];
  isolation: Engine["isolation"];
  dozes: boolean;
}

export function ranOutOfMemory(exit: Exit, { complaint }: Output<Member>): boolean {
  return exit.outOfMemory || /JavaScript heap out of memory|Fatal JavaScript out of memory/.test(complaint);
}

export async function boot(attempt: Attempt): Promise<Booted> {
  const { host, engine, signal } = attempt;
  const members = placed(attempt.members);
  const [first] = members;
  const limitsMb = members.map((it) => it.revision.limits.memory_mb);
  const memoryMb = memoryMbOf(limitsMb, host.memoryBytes) + (engine.ownMemoryMb ?? 0);
  const { sandbox, onLoaded } = await launch({ host, engine, members, memoryMb });

  // Each member has the whole of the limits for loading.
  const loading = new Set<Member>(members);
  let since: Mark = { at: performance.now(), cpuUsec: 0 };
  const output = outputOf(sandbox, attempt, members);
  output.onNotice = (notice, member) => {
    if (!member) return;
    logFor(member, notice);
    if (notice[0] === "loaded" && members.length > 1 && loading.delete(member))
      since = { at: performance.now(), cpuUsec: sandbox.gauge.cpuUsec() };
  };
  let passed: Passed;
  const timer = setInterval(() => {
    passed ??= limitPassed(sandbox, engine, memoryMb, since);
    if (passed || signal.aborted) sandbox.kill();
  }, LOOK_EVERY_MS);

  const isMended = sandbox.exited.then(() => {
    const change = engine.learnFrom?.(output.complaint, first.code);
    if (change) logFor(first, ["log", null, "warn", change]);
    return change !== undefined;
  });
  const answering = output.listening.then(async () => {
    const lineTo = async (member: Member & Placed): Promise<[Member, Line]> => {
      const line = await engine.lineTo(sandbox, member);
      void sandbox.exited.then(() => line.close());
      return [member, line];
    };
    const lines = new Map(await Promise.all(members.map(lineTo)));
    await sandbox.seal();
    const probe = async (): Promise<void> => lines.get(first)?.probe();
    await Promise.all([probe(), onLoaded?.()]);
    return { lines, probe };
  });
  // An instance whose listener fails is usually on its way out, and is left to say why.
  const failing = answering.catch(() => void setTimeout(() => sandbox.kill(), EXIT_GRACE_MS).unref());
  const answered = await Promise.race([failing, sandbox.exited.then(() => undefined)]);
  clearInterval(timer);
  if (answered && !passed) {
    const dozes = engine.dozes === true && !members.some((it) => it.revision.worker?.objects);
    return {
      sandbox,
      output,
      memoryMb,
      reports: engine.reports,
      isolation: engine.isolation,
      dozes,
      ...answered,
    };
  }

  const exit = await sandbox.exited;
  if ((await isMended) && !passed && !signal.aborted) return boot(attempt);
  if (ranOutOfMemory(exit, output)) passed = "memory";
  // Whoever fails among others is then started alone, and is told why there.
  const why =
    members.length > 1 ? `ended with ${exit.how}` : await explain(attempt, passed, exit, output.complaint);
  const [culprit] = loading;
  throw new LoadError(why, sandbox.gauge.cpuUsec(), culprit?.revision.id);
}

function placed([first, ...others]: Several<Member>): Several<Member & Placed> {
  const at = (member: Member, place: number): Member & Placed => ({
    ...member,
    place,
    noticeKey: others.length > 0 ? randomBytes(NOTICE_KEY_LENGTH / 2).toString("hex") : undefined,
  });
  return [at(first, 0), ...others.map((member, i) => at(member, i + 1))];
}

function outputOf(
  sandbox: Sandbox,
  { host, engine }: Attempt,
  members: Several<Member & Placed>,
): Output<Member> {
  const byKey = new Map(members.map((member) => [member.noticeKey, member]));
  const projects = [...new Map(members.map(({ revision }) => [revision.project, revision])).values()];
  return new Output<Member>(sandbox, {
    listeners: members.length,
    speakerOf: (key) => (members.length > 1 ? byKey.get(key) : members[0]),
    forAuthor: engine.forAuthor,
    redact: (line) => projects.reduce((text, placement) => host.secrets.redact(placement, text), line),
  });
}

type Mark = Record<"at" | "cpuUsec", number>;

function limitPassed(
  { gauge, hasMemoryLimit }: Sandbox,
  { startLimits }: Engine,
  memoryMb: number,
  since: Mark,
): Passed {
  if (gauge.cpuUsec() - since.cpuUsec > startLimits.cpuMs * 1000) return "cpu";
  if (!hasMemoryLimit && gauge.memoryBytes() > memoryMb * MIB) return "memory";
  return performance.now() - since.at > startLimits.wallMs ? "wall" : undefined;
}
