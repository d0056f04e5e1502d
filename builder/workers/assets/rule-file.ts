/** What `_headers` and `_redirects` have in common. */
import type { z } from "zod";
import { plainWording, problemsOf } from "../../../model/problems.ts";

const MOST_WARNINGS = 50;
const ABSOLUTE = /^https:\/\/+([^/?#]+)(.*)$/s;

export interface Line {
  number: number;
  text: string;
}

export class RuleFile {
  readonly warnings: string[] = [];
  readonly #name: string;
  readonly #text: string;

  constructor(name: string, text: string) {
    this.#name = name;
    this.#text = text;
  }

  /** Trimmed, which also takes a byte order mark. Empty lines and comments are left out. */
  *lines(): Generator<Line> {
    for (const [i, line] of this.#text.split(/\r\n?|\n/).entries()) {
      const text = line.trim();
      if (text !== "" && !text.startsWith("#")) yield { number: i + 1, text };
    }
  }

  skip({ number }: Line, cause: string, what = "line"): undefined {
    const place = `${this.#name}:${number}: warning:`;
    if (this.warnings.length < MOST_WARNINGS)
      this.warnings.push(`${place} this ${what} is ignored: ${cause}`);
    else if (this.warnings.length === MOST_WARNINGS)
      this.warnings.push(`${place} this ${what} is ignored too, and any further ones are not listed`);
  }

  /** By the server's own schema, so that the build keeps nothing that a deploy would refuse. */
  parse<T>(line: Line, schema: z.ZodType<T>, value: unknown, what = "line"): T | undefined {
    const { data, error } = schema.safeParse(value, { error: plainWording });
    const [problem] = error ? problemsOf(error) : [];
    return problem ? this.skip(line, `its ${problem.path.join(" ")} ${problem.cause}`, what) : data;
  }
}

/** Spelt as a request would have it. What is neither a path nor an HTTPS URL stays as it is, for the schema to refuse. */
export function normalUrl(text: string, keeps: "path" | "all"): string {
  const [, host, rest = text] = ABSOLUTE.exec(text) ?? [];
  if (host === undefined && !text.startsWith("/")) return text;
  const { pathname, search, hash } = new URL(`https://host${rest}`);
  // Parsing a host turns it into ASCII, but would take a placeholder for a port.
  const origin =
    host === undefined
      ? ""
      : ((host.includes(":") ? undefined : URL.parse(`https://${host}`)?.origin) ?? `https://${host}`);
  return origin + pathname + (keeps === "all" ? search + hash : "");
}
