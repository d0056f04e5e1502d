import { type ParseError, parse } from "jsonc-parser";
import { z } from "zod";
import { isObject } from "../json.ts";
import { LIMITS } from "../limits.ts";

const Commanding = z.object({ build: z.object({ command: z.string() }) });

/** Whether the text would run a command, were a manifest to name its file as a Wrangler config. Any name will do for that. */
export function hasBuildCommand(text: string): boolean {
  const document = jsoncIn(text);
  if (!isObject(document)) return false;
  const environments = isObject(document.env) ? Object.values(document.env) : [];
  return [document, ...environments].some((it) => Commanding.safeParse(it).success);
}

function jsoncIn(text: string): unknown {
  // The builder reads no larger one.
  if (text.length > LIMITS.configFileBytes) return undefined;
  const errors: ParseError[] = [];
  try {
    const document: unknown = parse(text, errors, { allowTrailingComma: true });
    return errors.length === 0 ? document : undefined;
  } catch {
    return undefined;
  }
}
