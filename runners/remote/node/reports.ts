import type { ServerHttp2Stream } from "node:http2";
import { MIB } from "../../../model/limits.ts";
import { coalesced } from "../../../model/repeat.ts";
import type { Health, Revision } from "../../runner.ts";
import { messageFrame } from "../frames.ts";
import { LONG_MESSAGE_BYTES, type Report, type Resident } from "../protocol.ts";
import type { Hall } from "./hosted-call.ts";

/** One busy second is no reason to start a function elsewhere. */
const BEATS_TO_SATURATE = 2;

/** What the gateways have been told of one runner. */
interface Told {
  healthy: boolean;
  detail: string;
  residents: Map<string, Resident>;
}

/** Tells each gateway how this node is, so that placing a call needs no store. */
export class Reports {
  /** Looks at the runners, and tells what has changed. All that ask before it looks share that look. */
  readonly publish = coalesced(() =>
    this.#look().catch((err) => this.#hall.parts.logger.error({ err }, "A report could not be made")),
  );
  readonly #hall: Hall;
  readonly #told = new Map<string, Told>();
  /** With the runner that each asks about. */
  readonly #watchers = new Map<ServerHttp2Stream, string>();
  #cpu: { busy: number; processors: number };
  #busyBeats = 0;
  #memory = 0;

  constructor(hall: Hall) {
    this.#hall = hall;
    // A first reading covers no time.
    this.#cpu = { ...hall.parts.readCpu(), busy: 0 };
  }

  async add(stream: ServerHttp2Stream, runner: string): Promise<void> {
    if (this.#told.size === 0) await this.publish();
    if (!stream.writable) return;
    this.#watchers.set(stream, runner);
    stream.once("close", () => this.#watchers.delete(stream));
    stream.write(this.#frameOf(runner, [...(this.#told.get(runner)?.residents.values() ?? [])], []));
  }

  hasInstance({ runner, id }: Revision): boolean {
    return (this.#told.get(runner)?.residents.get(id)?.instances ?? 0) > 0;
  }

  /** To be called at each beat. */
  readLoad(): void {
    const { readCpu, saturated } = this.#hall.parts;
    this.#cpu = readCpu();
    this.#busyBeats = this.#cpu.busy > saturated ? this.#busyBeats + 1 : 0;
  }

  /** Resolves when the gateway of this stream has been sent all reports so far. */
  async sentBeside({ session }: ServerHttp2Stream): Promise<void> {
    const watcher = this.#watchers.keys().find((it) => it.session === session);
    if (watcher?.writable && watcher.writableLength > 0)
      await new Promise((resolve) => watcher.write(Buffer.alloc(0), resolve));
  }

  close(): void {
    for (const stream of this.#watchers.keys()) stream.end();
  }

  async #look(): Promise<void> {
    const { runners, memoryBytes } = this.#hall.parts;
    const healths = await Promise.all(
      Array.from(runners, async ([name, runner]) => ({ name, health: await runner.health() })),
    );
    const all = healths.flatMap(({ health }) => health.residents);
    this.#memory = all.reduce((sum, it) => sum + it.bytes, 0) / memoryBytes;
    for (const { name, health } of healths) this.#tell(name, health);
  }

  #tell(runner: string, { healthy, detail, residents: now }: Health): void {
    const residents = this.#told.get(runner)?.residents ?? new Map<string, Resident>();
    const ids = new Set(now.map((it) => it.revisionId));
    const changed = now.filter((it) => differs(it, residents.get(it.revisionId)));
    const gone = [...residents.keys()].filter((id) => !ids.has(id));
    for (const resident of changed) residents.set(resident.revisionId, resident);
    for (const id of gone) residents.delete(id);
    this.#told.set(runner, { healthy, detail, residents });

    const frame = this.#frameOf(runner, changed, gone);
    for (const [stream, asked] of this.#watchers) {
      if (asked !== runner || !stream.writable) continue;
      if (stream.writableLength > LONG_MESSAGE_BYTES) stream.destroy();
      else stream.write(frame);
    }
  }

  #frameOf(runner: string, changed: Resident[], gone: string[]): Buffer {
    const { isDraining, inFlight, parts } = this.#hall;
    const { healthy = false, detail = "not offered" } = this.#told.get(runner) ?? {};
    const state = {
      healthy,
      detail,
      isolation: parts.isolation,
      isDraining,
      ...this.#cpu,
      isSaturated: this.#busyBeats >= BEATS_TO_SATURATE,
      memory: this.#memory,
      calls: inFlight.size,
    };
    return messageFrame({ state, changed, gone } satisfies Report);
  }
}

function differs(now: Resident, told: Resident | undefined): boolean {
  if (!told) return true;
  return (
    now.instances !== told.instances || now.starts !== told.starts || Math.abs(now.bytes - told.bytes) >= MIB
  );
}
