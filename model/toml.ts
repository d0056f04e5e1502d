import { parse, TomlError } from "smol-toml";
import { LoamsError } from "./errors.ts";
import { LIMITS, MIB } from "./limits.ts";

/** Parses a TOML file's bytes. An error names the file and the line. */
export function parseToml(bytes: Uint8Array, file: string): Record<string, unknown> {
  if (bytes.length > LIMITS.configFileBytes) {
    throw new LoamsError("VALIDATION_ERROR", `${file}: is larger than ${LIMITS.configFileBytes / MIB} MiB`);
  }
  try {
    return parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes), { maxDepth: 32 });
  } catch (error) {
    if (!(error instanceof TomlError)) {
      throw new LoamsError("VALIDATION_ERROR", `${file}: is not UTF-8 text; save it as UTF-8`);
    }
    const [cause] = error.message.split("\n");
    throw new LoamsError("VALIDATION_ERROR", `${file}:${error.line}:${error.column}: ${cause}`);
  }
}
