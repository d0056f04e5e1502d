import { type FileHandle, open } from "node:fs/promises";
import { reflect } from "@bufbuild/protobuf/reflect";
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
    const fresh = invocations.filter(({ invocationId }) => this.#isNew(hostId, Number(seq), invocationId));
    const text = fresh.map((invocation) => lineOf(hostId, seq, invocation)).join("");
    this.#queue = this.#queue.then(() => (text === "" ? undefined : this.#write(text)));
    return this.#queue;
  }

  #isNew(hostId: string, seq: number, invocationId: string): boolean {
    const known = this.#progress.get(hostId);
    if (known && (seq < known.seq || (seq === known.seq && known.invocationIds.has(invocationId))))
      return false;
    const invocationIds = known?.seq === seq ? known.invocationIds : new Set<string>();
    this.#progress.set(hostId, { seq, invocationIds: invocationIds.add(invocationId) });
    return true;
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
        this.#isNew(host_id, seq, invocation_id);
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
  const message = reflect(InvocationSchema, invocation);
  const fields = Object.fromEntries(message.fields.map((field) => [field.name, message.get(field)]));
  const plain = (_key: string, value: unknown): unknown =>
    typeof value === "bigint" ? Number(value) : value;
  return `${JSON.stringify({ host_id: hostId, seq, ...fields }, plain)}\n`;
}
