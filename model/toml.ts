import { parse, TomlError } from "smol-toml";
import { LoamsError } from "./errors.ts";
import { LIMITS, MIB } from "./limits.ts";
import { invalid, type Problem } from "./problems.ts";

/** Parses a TOML file's bytes. An error names the file, and the line or the key. */
export function parseToml(
  bytes: Uint8Array,
  file: string,
  mostDepth: number = LIMITS.tomlDepth,
): Record<string, unknown> {
  if (bytes.length > LIMITS.configFileBytes) {
    throw new LoamsError("VALIDATION_ERROR", `${file}: is larger than ${LIMITS.configFileBytes / MIB} MiB`);
  }
  const document = documentIn(bytes, file, mostDepth);
  const problem = problemIn(document, [], mostDepth);
  if (problem) throw invalid(file, [problem]);
  return document;
}

function documentIn(bytes: Uint8Array, file: string, maxDepth: number): Record<string, unknown> {
  try {
    return parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes), { maxDepth });
  } catch (error) {
    if (!(error instanceof TomlError)) {
      throw new LoamsError("VALIDATION_ERROR", `${file}: is not UTF-8 text; save it as UTF-8`);
    }
    const [cause] = error.message.split("\n");
    throw new LoamsError("VALIDATION_ERROR", `${file}:${error.line}:${error.column}: ${cause}`);
  }
}

/** The parser bounds the depth of brackets, but not that of dotted keys. And zod would drop `__proto__` without a word. */
function problemIn(value: unknown, path: readonly string[], mostDepth: number): Problem | undefined {
  if (path.at(-1) === "__proto__") return { path, cause: "is a name that JavaScript keeps; choose another" };
  if (typeof value !== "object" || value === null || value instanceof Date) return undefined;
  if (path.length === mostDepth) return { path, cause: `is nested more than ${mostDepth} deep` };
  for (const [key, part] of Object.entries(value)) {
    const problem = problemIn(part, [...path, key], mostDepth);
    if (problem) return problem;
  }
  return undefined;
}
