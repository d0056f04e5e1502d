/** A component's metadata, from flags and from a file. No message quotes the file, which holds credentials. */
import { createReadStream } from "node:fs";
import { isMap, isScalar, LineCounter, type Pair, parseDocument } from "yaml";
import { z } from "zod";
import { type Metadata, MetadataKey } from "../model/components.ts";
import { LoamsError } from "../model/errors.ts";
import { KIB } from "../model/limits.ts";
import { invalid, parseAs } from "../model/problems.ts";
import { textOf } from "./secret-input.ts";

const FILE_BYTES = 256 * KIB;

/** Any user of the machine can read a command's arguments. */
const CREDENTIAL_KEY =
  /(?:token|password|secret|secret_?key|private_?key|client_?key|seed_?key|api_?key|jwt)$/i;
const URL_WITH_CREDENTIAL = /:\/\/[^/]*@/;

export interface MetadataOptions {
  set?: string[];
  from?: string;
}

export async function readMetadata({ set = [], from }: MetadataOptions): Promise<Metadata> {
  const flags = set.map((pair) => {
    const [, key, value] = /^(\w+)=(.*)$/s.exec(pair) ?? [];
    if (key === undefined || value === undefined)
      throw new LoamsError("VALIDATION_ERROR", "--set takes KEY=VALUE");
    if (CREDENTIAL_KEY.test(key) || URL_WITH_CREDENTIAL.test(value))
      throw invalid("--set", [
        { path: [key], cause: "holds a credential; give it with --from FILE, or --from - for stdin" },
      ]);
    return [key, value];
  });
  return { ...(from !== undefined && (await metadataIn(from))), ...Object.fromEntries(flags) };
}

async function metadataIn(file: string): Promise<Metadata> {
  const source = file === "-" ? "stdin" : file;
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of file === "-" ? process.stdin : createReadStream(file)) {
    bytes += chunk.length;
    if (bytes > FILE_BYTES)
      throw invalid(source, [{ path: [], cause: `is over the limit of ${FILE_BYTES / KIB} KiB` }]);
    chunks.push(chunk);
  }
  const text = textOf(Buffer.concat(chunks));
  if (text === undefined) throw invalid(source, [{ path: [], cause: "is not UTF-8 text" }]);
  // In this schema every value stays the text that was typed: 0123 is no number.
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { schema: "failsafe", logLevel: "silent", lineCounter });
  const [flaw] = [...document.errors, ...document.warnings];
  const shape = "lines of `key: value` in YAML, or a JSON object";
  if (flaw)
    throw invalid(source, [
      { path: [], cause: `line ${flaw.linePos?.[0].line}: must be ${shape} (${flaw.code})` },
    ]);
  if (!isMap(document.contents)) throw invalid(source, [{ path: [], cause: `must be ${shape}` }]);
  if (document.has("apiVersion") && document.has("spec"))
    throw invalid(source, [{ path: [], cause: `is a whole Component; give its spec.metadata as ${shape}` }]);
  const problems = document.contents.items.flatMap((pair) => {
    const cause = flawOf(pair);
    return cause ? { path: [], cause: `line ${lineCounter.linePos(pair.key.range[0]).line}: ${cause}` } : [];
  });
  if (problems.length > 0) throw invalid(source, problems);
  return parseAs(z.record(z.string(), z.string()), document.toJS(), source);
}

/** YAML takes a password that starts with `*` for a reference, and one with `&` or `#` for nothing at all. */
function flawOf({ key, value }: Pair): string | undefined {
  if (!isScalar(key) || !MetadataKey.safeParse(key.value).success)
    return 'the key must be letters, digits and "_", with ": " after it';
  if (!isScalar(value) || value.anchor || (value.type === "PLAIN" && value.value === ""))
    return "must have one value; put it in quotes if it is empty or starts with a sign";
  return undefined;
}
