import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { LogQuery } from "../../model/api.ts";
import { LoamsError } from "../../model/errors.ts";
import { LogLine } from "../../model/log.ts";
import { parseAs } from "../../model/problems.ts";
import { Client } from "../client.ts";
import { type ProjectOptions, projectOf } from "../project-option.ts";
import { hanging, print, progress, report } from "../terminal.ts";

const POLL_MS = 500;
const PAGE = 1000;

interface LogOptions extends ProjectOptions {
  follow?: boolean;
  env?: string;
  function?: string;
  invocation?: string;
  limit: string;
}

export async function logs(options: LogOptions): Promise<void> {
  const client = new Client(options);
  const path = ["projects", projectOf(options), "logs"];
  const filter = { environment: options.env, function: options.function, invocation_id: options.invocation };
  const read = (page: { limit: number; after?: number }): Promise<LogLine[]> =>
    client.call(z.array(LogLine), "GET", path, { query: { ...filter, ...page } });

  let lines = await read({ limit: parseAs(LogQuery.shape.limit, options.limit, "--limit") });
  if (!options.follow) {
    if (lines.length === 0 && !options.json) progress("No lines match");
    else report(options, lines, (all) => all.map(lineOf).join("\n"));
    return;
  }

  process.stdout.once("error", () => process.exit());
  let isLost = false;
  for (let after = 0; ; ) {
    for (const line of lines) print(options.json ? JSON.stringify(line) : lineOf(line));
    after = lines.at(-1)?.id ?? after;
    if (lines.length < PAGE) await sleep(POLL_MS);
    try {
      lines = await read({ limit: PAGE, after });
      isLost = false;
    } catch (error) {
      if (!(error instanceof LoamsError)) throw error;
      if (!isLost) progress("The server does not answer; waiting for it");
      [lines, isLost] = [[], true];
    }
  }
}

function lineOf({ time, environment, function: fn, level, message }: LogLine): string {
  return `${time}  ${environment}  ${fn}  ${level}: ${hanging(message)}`;
}
