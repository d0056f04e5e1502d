import { REDACTED, type Redactor } from "../../../model/redactor.ts";

/** Redacts what is written past the console, one write at a time. Other processes write for themselves. */
export function redactOutput(redactor: Redactor): void {
  const fs = process.getBuiltinModule("node:fs");
  const { write, writeSync } = fs;

  /** Nothing if there is nothing to hide, so that other bytes stay as they are. */
  function hidden(chunk: unknown): string | undefined {
    const text = redactor.redact(chunk instanceof Uint8Array ? Buffer.from(chunk).toString() : String(chunk));
    return text.includes(REDACTED) ? text : undefined;
  }

  for (const stream of [process.stdout, process.stderr]) {
    const original = stream.write;
    stream.write = (chunk: unknown, ...rest: unknown[]) =>
      Reflect.apply(original, stream, [hidden(chunk) ?? chunk, ...rest]);
  }

  // Loggers such as pino write to the descriptor, and go on from the count of bytes that they are told.
  function diverted(fd: unknown, chunk: unknown, offset: unknown, length: unknown): number | undefined {
    if ((fd !== 1 && fd !== 2) || !(typeof chunk === "string" || chunk instanceof Uint8Array))
      return undefined;
    const from = typeof offset === "number" ? offset : 0;
    const part =
      typeof chunk === "string"
        ? chunk
        : chunk.subarray(from, typeof length === "number" ? from + length : undefined);
    const text = hidden(part);
    if (text === undefined) return undefined;
    writeSync(fd, text);
    return Buffer.byteLength(part);
  }
  fs.writeSync = (...args: unknown[]) =>
    diverted(args[0], args[1], args[2], args[3]) ?? Reflect.apply(writeSync, fs, args);
  fs.write = new Proxy(write, {
    apply(_write, _this, args: unknown[]) {
      const [bytes, done] = [diverted(args[0], args[1], args[2], args[3]), args.at(-1)];
      if (bytes === undefined) Reflect.apply(write, fs, args);
      else if (typeof done === "function") process.nextTick(done, null, bytes, args[1]);
    },
  });
  process.getBuiltinModule("node:module").syncBuiltinESMExports();
}
