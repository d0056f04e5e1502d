/** Secrets as people type, pipe and save them. */
import { createInterface } from "node:readline";
import { LoamsError } from "../model/errors.ts";
import { KIB, LIMITS } from "../model/limits.ts";
import { flawOf } from "../model/secrets.ts";
import { progress } from "./terminal.ts";

/** Room for the largest value in UTF-16, with a byte order mark and a line end. */
const MOST_BYTES = 2 * LIMITS.secretBytes + 8;
/** The lines of one paste come closer together than this. */
const PASTE_MS = 100;

/** UTF-8, or UTF-16 with its mark as Windows writes it. Nothing, if it is neither. */
export function textOf(bytes: Buffer): string | undefined {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

/** All of stdin, less a byte order mark and one line end, which `echo` and editors add. */
export async function readValue(name: string): Promise<string> {
  const value = process.stdin.isTTY ? await typed(name) : (await piped()).replace(/\r?\n$/, "");
  const flaw = flawOf(value);
  return flaw ? refuse(flaw) : value;
}

async function piped(): Promise<string> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of process.stdin) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > MOST_BYTES) refuse(`is over the limit of ${LIMITS.secretBytes / KIB} KiB`);
  }
  return textOf(bytes) ?? refuse("is not UTF-8 text; encode it, as with base64");
}

/** An interface with no output shows nothing. A pasted key is taken whole, or its rest would go to the shell. */
function typed(name: string): Promise<string> {
  const input = createInterface({ input: process.stdin, terminal: true });
  progress(`Type or paste the value of ${name}, which is not shown, and press Enter:`);
  const lines: string[] = [];
  let timer: NodeJS.Timeout | undefined;
  return new Promise((resolve, reject) => {
    const end = (): void => {
      resolve([...lines, ...(input.line ? [input.line] : [])].join("\n"));
      input.close();
    };
    input.on("close", end).on("line", (line) => {
      lines.push(line);
      timer = timer?.refresh() ?? setTimeout(end, PASTE_MS);
    });
    input.on("SIGINT", () => {
      reject(new Error("Nothing was set"));
      input.close();
    });
  });
}

function refuse(flaw: string): never {
  throw new LoamsError("VALIDATION_ERROR", `The value on stdin ${flaw}`);
}
