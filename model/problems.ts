import { closest, distance } from "fastest-levenshtein";
import { z } from "zod";
import { LoamsError } from "./errors.ts";

export const MOST_SHOWN = 50;
/** Both may quote the document, whose names can be of any length. */
const MOST_PATH_LENGTH = 256;
const MOST_CAUSE_LENGTH = 1000;

/** One thing wrong with a document, and where. */
export interface Problem {
  path: readonly PropertyKey[];
  cause: string;
}

/** zod hands a part's issues up as the arguments of one call, which overflows the stack at some 100,000. */
export const TOO_MANY_PROBLEMS: Problem = { path: [], cause: "has too many mistakes to list" };

/** An object that refuses unknown keys and suggests the nearest known one. */
export function table<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const explain = (key: string): string => unknown("key", key, Object.keys(shape));
  return z.strictObject(shape, {
    // One line for each key that can be shown, in their order: `problemsOf` pairs them up again.
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? issue.keys.slice(0, MOST_SHOWN).map(explain).join("\n")
        : undefined,
  });
}

/** Names and their texts, such as tags or metadata. No size that they are held to has room for so many. */
export const TextsByName = tables(z.string(), z.string(), 10_000);

/** Tables by name, such as `[endpoints.NAME]`. They are counted before any is read. */
export function tables<Value extends z.ZodType>(key: z.ZodString, value: Value, most: number) {
  const counted = (given: unknown, context: z.RefinementCtx): unknown => {
    if (Object.keys(Object(given)).length > most)
      context.addIssue({ code: "custom", message: `must have at most ${most} entries` });
    return given;
  };
  return z.preprocess(counted, z.record(key, value));
}

export function unknown(what: string, word: string, known: readonly string[]): string {
  const typed = word.slice(0, 100).toLowerCase();
  const nearest = known.length > 0 ? closest(typed, known) : "";
  const isNear = nearest !== "" && distance(typed, nearest) <= Math.max(2, nearest.length / 2);
  return isNear
    ? `unknown ${what}; did you mean "${nearest}"?`
    : `unknown ${what}; the ${what}s here are ${known.join(", ") || "none"}`;
}

export function problemsOf(error: z.ZodError): Problem[] {
  return error.issues.flatMap((issue): Problem[] => {
    if (issue.code === "unrecognized_keys") {
      const causes = issue.message.split("\n");
      return issue.keys.map((key, i) => ({ path: [...issue.path, key], cause: causes[i] ?? "unknown key" }));
    }
    const messages = issue.code === "invalid_key" ? issue.issues.map((it) => it.message) : [issue.message];
    return messages.map((cause) => ({ path: issue.path, cause }));
  });
}

/** Words zod's commonest complaints for people who are editing a file. */
export const plainWording: z.core.$ZodErrorMap = (issue) => {
  switch (issue.code) {
    case "invalid_type": {
      if (issue.input === undefined) return "is required";
      const nouns: Record<string, string> = {
        string: "a string in quotes",
        int: "a whole number",
        boolean: "true or false",
        array: "a list",
        object: "a table",
        record: "a table",
      };
      return `must be ${nouns[issue.expected] ?? `a ${issue.expected}`}`;
    }
    case "invalid_value":
      return `must be ${issue.values.map((value) => JSON.stringify(value)).join(" or ")}`;
    case "too_big":
      if (issue.origin === "string") return `must have at most ${issue.maximum} characters`;
      return issue.origin === "array"
        ? `must have at most ${issue.maximum} entries`
        : `must be at most ${issue.maximum}`;
    case "too_small":
      return issue.origin === "number" ? `must be at least ${issue.minimum}` : "must not be empty";
    default:
      return undefined;
  }
};

/** An error with a line for each problem: `source: key: cause`. */
export function invalid(source: string, problems: readonly Problem[]): LoamsError {
  const lines = problems.slice(0, MOST_SHOWN).map(({ path, cause }) => {
    const parts = [source, cut(z.core.toDotPath(path), MOST_PATH_LENGTH), cut(cause, MOST_CAUSE_LENGTH)];
    return parts.filter(Boolean).join(": ");
  });
  if (problems.length > MOST_SHOWN) lines.push(`… and ${problems.length - MOST_SHOWN} more`);
  return new LoamsError("VALIDATION_ERROR", lines.join("\n"));
}

function cut(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;
}

export function checked<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  source: string,
): z.ZodSafeParseResult<z.output<Schema>> {
  try {
    return schema.safeParse(value, { error: plainWording });
  } catch (error) {
    throw error instanceof RangeError ? invalid(source, [TOO_MANY_PROBLEMS]) : error;
  }
}

export function parseAs<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  source: string,
): z.output<Schema> {
  const result = checked(schema, value, source);
  if (!result.success) throw invalid(source, problemsOf(result.error));
  return result.data;
}

export function parseJsonAs<Schema extends z.ZodType>(
  schema: Schema,
  text: string,
  source: string,
): z.output<Schema> {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw invalid(source, [{ path: [], cause: "is not valid JSON" }]);
  }
  return parseAs(schema, value, source);
}

/** For text that may as well be something else, which is then no error. */
export function fromJson<T>(schema: z.ZodType<T>, text: string): T | undefined {
  try {
    return schema.safeParse(JSON.parse(text)).data;
  } catch {
    return undefined;
  }
}
