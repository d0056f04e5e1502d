import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, systemCodeOf } from "../model/errors.ts";
import type { Logger } from "../model/log.ts";
import { isOneFrame } from "./frames.ts";

const FILE_NAME = /^(\d{16})-([0-9a-f]{32})-(\d+)\.report$/;
const PARTIAL = "partial";

export interface SpooledReport {
  /** Its place among the reports of all hosts. */
  readonly order: number;
  readonly hostId: string;
  readonly seq: number;
  readonly bytes: number;
  /** Held until it is on disk, so that a full disk loses nothing while the server lives. */
  frame?: Uint8Array | undefined;
}

/** The reports that the consumer has not acknowledged, oldest first, in a file each. */
export class Spool {
  bytes = 0;
  dropped = 0;
  readonly #folder: string;
  readonly #mostBytes: number;
  readonly #logger: Logger;
  readonly #reports: SpooledReport[] = [];
  /** Those that are only in memory, oldest first. */
  readonly #unwritten = new Set<SpooledReport>();
  #isFailing = false;
  #lastOrder = 0;
  /** File operations run one after another, so that a removal never overtakes its write. */
  #disk: Promise<void> = Promise.resolve();

  private constructor(folder: string, mostBytes: number, logger: Logger) {
    this.#folder = folder;
    this.#mostBytes = mostBytes;
    this.#logger = logger;
  }

  static async open(folder: string, mostBytes: number, logger: Logger): Promise<Spool> {
    const spool = new Spool(folder, mostBytes, logger);
    await mkdir(folder, { recursive: true });
    await rm(join(folder, PARTIAL), { force: true });
    for (const name of (await readdir(folder)).sort()) {
      const [, order, hostId, seq] = FILE_NAME.exec(name) ?? [];
      if (hostId === undefined) continue;
      const { size } = await stat(join(folder, name));
      spool.#push({ order: Number(order), hostId, seq: Number(seq), bytes: size });
    }
    return spool;
  }

  /** Adds a report. One with the newest report's `hostId` and `seq` takes its place. */
  put(hostId: string, seq: number, frame: Uint8Array): void {
    const newest = this.#reports.at(-1);
    const replaced = newest?.hostId === hostId && newest.seq === seq ? this.#reports.pop() : undefined;
    this.bytes -= replaced?.bytes ?? 0;
    if (replaced) this.#unwritten.delete(replaced);
    const order = replaced?.order ?? this.#lastOrder + 1;
    const report: SpooledReport = { order, hostId, seq, bytes: frame.length, frame };
    this.#unwritten.add(report);
    this.#push(report);
    this.#onDisk(() => this.#writeAll());
  }

  /** Tries again to write what the disk has refused. */
  retry(): void {
    if (this.#isFailing) this.#onDisk(() => this.#writeAll());
  }

  /** The oldest report after the one with this `order`; after 0, the oldest of all. */
  after(order: number): SpooledReport | undefined {
    return this.#reports.find((report) => report.order > order);
  }

  /** A report's frame. A file that is gone or damaged is dropped, or it would block all behind it. */
  async read(report: SpooledReport): Promise<Uint8Array | undefined> {
    if (report.frame) return report.frame;
    try {
      const frame = await readFile(this.#pathOf(report));
      if (isOneFrame(frame)) return frame;
    } catch (error) {
      if (systemCodeOf(error) !== "ENOENT") throw error;
    }
    const index = this.#reports.indexOf(report);
    if (index >= 0) {
      this.#logger.error({ file: this.#pathOf(report) }, "a spooled report is missing or damaged");
      this.#remove(index);
      this.dropped += 1;
    }
    return undefined;
  }

  acknowledge(hostId: string, seq: number): void {
    while (this.#reports[0]?.hostId === hostId && this.#reports[0].seq <= seq) this.#remove(0);
  }

  /** Resolves once all changes so far are on disk, or the disk has refused them for the last time. */
  async close(): Promise<void> {
    this.#onDisk(() => this.#writeAll());
    await this.#disk;
    const reports = this.#unwritten.size;
    if (reports > 0) this.#logger.error({ reports }, "usage that the meter's spool could not write is lost");
  }

  async #writeAll(): Promise<void> {
    const partial = join(this.#folder, PARTIAL);
    try {
      for (const report of this.#unwritten) {
        if (report.frame) {
          await writeFile(partial, report.frame, { flush: true });
          await rename(partial, this.#pathOf(report));
        }
        report.frame = undefined;
        this.#unwritten.delete(report);
      }
      this.#isFailing = false;
    } catch (error) {
      if (!this.#isFailing) this.#tell(error);
      this.#isFailing = true;
      await rm(partial, { force: true });
    }
  }

  #push(report: SpooledReport): void {
    this.#reports.push(report);
    this.#lastOrder = report.order;
    this.bytes += report.bytes;
    while (this.bytes > this.#mostBytes && this.#reports.length > 1) {
      if (this.dropped === 0)
        this.#logger.warn({}, "the meter's spool is full; its oldest reports are dropped");
      this.#remove(0);
      this.dropped += 1;
    }
  }

  #remove(index: number): void {
    for (const report of this.#reports.splice(index, 1)) {
      this.bytes -= report.bytes;
      this.#unwritten.delete(report);
      this.#onDisk(() => rm(this.#pathOf(report), { force: true }));
    }
  }

  #onDisk(operation: () => Promise<void>): void {
    this.#disk = this.#disk.then(operation).catch((error) => this.#tell(error));
  }

  #tell(error: unknown): void {
    this.#logger.error({ cause: messageOf(error) }, "the meter's spool can't be written");
  }

  #pathOf({ order, hostId, seq }: SpooledReport): string {
    return join(this.#folder, `${String(order).padStart(16, "0")}-${hostId}-${seq}.report`);
  }
}
