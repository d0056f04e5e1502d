import { type FileHandle, open } from "node:fs/promises";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { LoamsError } from "../model/errors.ts";
import { parseJsonAs } from "../model/problems.ts";
import { type HostReport, type Invocation, InvocationSchema } from "./generated/meter_pb.ts";

const MOST_HOSTS = 100_000;
const LINE_START = '{"host_id":';

const Line = z.object({ host_id: z.string(), seq: z.number(), invocation_id: z.string() });

/** How far a host has come. A crash may have cut its last report short, so that one is known by its ids. */
interface Progress {
  seq: number;
  invocationIds: Set<string>;
}

/**
 * Writes each invocation once, as a JSON line. The lines name their report, so a file of them
 * is its own record of what has been seen: there is no second file to fall out of step with it.
 */
export class Journal {
  readonly #progress = new LRUCache<string, Progress>({
    maxSize: MOST_HOSTS * 10,
    sizeCalculation: ({ invocationIds }) => 10 + invocationIds.size,
  });
  readonly #write: (text: string) => Promise<void>;
  #queue: Promise<void> = Promise.resolve();

  constructor(write: (text: string) => Promise<void>) {
    this.#write = write;
  }

  static async onFile(path: string): Promise<{ journal: Journal; close(): Promise<void> }> {
    const file = await open(path, "a+");
    const journal = new Journal(async (text) => {
      await file.appendFile(text);
      await file.datasync();
    });
    await journal.#recover(file, path).catch(async (error) => {
      await file.close();
      throw error;
    });
    return { journal, close: () => file.close() };
  }

  /** Once a write has failed, so does every later one: the file's end is then unknown until it is reopened. */
  store({ hostId, seq, invocations }: HostReport): Promise<void> {
    const ids = invocations.map((invocation) => invocation.invocationId);
    const fresh = this.#note(hostId, Number(seq), ids);
    const lines = invocations.filter((it) => fresh.has(it.invocationId)).map((it) => lineOf(hostId, seq, it));
    this.#queue = this.#queue.then(() => (lines.length === 0 ? undefined : this.#write(lines.join(""))));
    return this.#queue;
  }

  /** Returns those of the ids that are new. */
  #note(hostId: string, seq: number, ids: string[]): Set<string> {
    const known = this.#progress.get(hostId);
    if (known && seq < known.seq) return new Set();
    const invocationIds = known?.seq === seq ? known.invocationIds : new Set<string>();
    const fresh = new Set(ids.filter((id) => !invocationIds.has(id)));
    for (const id of fresh) invocationIds.add(id);
    this.#progress.set(hostId, { seq, invocationIds });
    return fresh;
  }

  async #recover(file: FileHandle, path: string): Promise<void> {
    let rest = "";
    let lineNumber = 0;
    for await (const text of file.createReadStream({ encoding: "utf8", start: 0, autoClose: false })) {
      const lines = `${rest}${text}`.split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) {
        lineNumber += 1;
        const { host_id, seq, invocation_id } = parseJsonAs(Line, line, `${path}:${lineNumber}`);
        this.#note(host_id, seq, [invocation_id]);
      }
      if (!LINE_START.startsWith(rest.slice(0, LINE_START.length))) {
        throw new LoamsError("VALIDATION_ERROR", `${path}:${lineNumber + 1}: is not a usage record`);
      }
    }
    // A line without its end was never acknowledged, so it will come again.
    if (rest !== "") await file.truncate((await file.stat()).size - Buffer.byteLength(rest));
  }
}

function lineOf(hostId: string, seq: bigint, invocation: Invocation): string {
  let line = `${LINE_START}${JSON.stringify(hostId)},"seq":${seq}`;
  for (const { name, localName } of InvocationSchema.fields) {
    const value: unknown = Reflect.get(invocation, localName);
    line += `,"${name}":${typeof value === "string" ? JSON.stringify(value) : value}`;
  }
  return `${line}}\n`;
}
