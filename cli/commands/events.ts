import { buffer } from "node:stream/consumers";
import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import {
  Backlog,
  DeadLetter,
  DeadLetterQuery,
  Deleted,
  Published,
  Replayed,
  WholeDeadLetter,
} from "../../model/events-api.ts";
import { parseAs } from "../../model/problems.ts";
import { Client } from "../client.ts";
import { type ProjectOptions, projectPath } from "../project-option.ts";
import { progress, report, table } from "../terminal.ts";

interface Filter extends ProjectOptions {
  env?: string;
  function?: string;
  topic?: string;
}

type Choice = Filter & { all?: true };

interface PublishOptions extends ProjectOptions {
  env: string;
  contentType: string;
  id?: string;
  source?: string;
  type?: string;
  subject?: string;
}

export async function list(options: Filter): Promise<void> {
  const backlogs = await new Client(options).call(
    z.array(Backlog),
    "GET",
    projectPath(options, "subscriptions"),
    {
      query: filterOf(options),
    },
  );
  if (backlogs.length === 0 && !options.json) return progress("No subscriptions match");
  report(options, backlogs, () =>
    table(
      ["ENVIRONMENT", "FUNCTION", "TOPIC", "WAITING", "DELIVERING", "DEAD", "NEXT DUE"],
      backlogs.map((it) => [
        it.environment,
        it.function,
        it.subscribed ? it.topic : `${it.topic} (removed)`,
        it.waiting,
        it.delivering,
        it.dead,
        it.next_at ?? "-",
      ]),
    ),
  );
}

export async function publish(
  topic: string,
  data: string | undefined,
  options: PublishOptions,
): Promise<void> {
  const { env, contentType, id, source, type, subject } = options;
  const bytes = data === "-" ? await buffer(process.stdin) : Buffer.from(data ?? "");
  if (data !== undefined && contentType === "application/json") requireJson(bytes);
  const content = data !== undefined && {
    datacontenttype: contentType,
    data_base64: bytes.toString("base64"),
  };
  const published = await new Client(options).call(Published, "POST", projectPath(options, "topics", topic), {
    query: { environment: env },
    body: { id, source, type, subject, ...content },
  });
  report(options, published, (it) =>
    it.duplicate
      ? `${it.id} is a duplicate, and was not stored again`
      : `Stored ${it.id} for ${counted(it.subscriptions, "subscription")}`,
  );
}

export async function dead(
  id: string | undefined,
  options: Filter & { limit: string; after?: string },
): Promise<void> {
  const client = new Client(options);
  if (id !== undefined) {
    const letter = await client.call(WholeDeadLetter, "GET", projectPath(options, "dead-letters", id));
    const { event, ...facts } = letter;
    const rows = Object.entries(facts).map(([name, value]) => [name, value ?? "-"]);
    return report(options, letter, () => `${table([], rows)}\n\n${event}`);
  }
  const limit = parseAs(DeadLetterQuery.shape.limit, options.limit, "--limit");
  const letters = await client.call(z.array(DeadLetter), "GET", projectPath(options, "dead-letters"), {
    query: { ...filterOf(options), limit, after: options.after },
  });
  if (letters.length === 0 && !options.json) return progress("No dead letters match");
  report(options, letters, () =>
    table(
      ["ID", "DIED", "ENVIRONMENT", "FUNCTION", "TOPIC", "EVENT", "ATTEMPTS", "ERROR"],
      letters.map((it) => [
        it.id,
        it.died_at,
        it.environment,
        it.function,
        it.topic,
        it.event_id.slice(0, 40),
        it.attempts,
        it.error,
      ]),
    ),
  );
  if (letters.length === limit) progress(`There may be more: --after ${letters.at(-1)?.id}`);
}

export async function replay(id: string | undefined, options: Choice): Promise<void> {
  const body = choiceOf(id, options);
  const result = await new Client(options).call(
    Replayed,
    "POST",
    projectPath(options, "dead-letters", "replay"),
    {
      body,
    },
  );
  const skipped = result.skipped > 0 ? `; left ${result.skipped} whose subscription is gone` : "";
  report(options, result, () => `Replayed ${counted(result.replayed, "dead letter")}${skipped}`);
}

export async function remove(id: string | undefined, options: Choice): Promise<void> {
  const body = choiceOf(id, options);
  const result = await new Client(options).call(
    Deleted,
    "POST",
    projectPath(options, "dead-letters", "delete"),
    {
      body,
    },
  );
  report(options, result, () => `Deleted ${counted(result.deleted, "dead letter")}`);
}

function filterOf({ env, function: fn, topic }: Filter): Record<string, string | undefined> {
  return { environment: env, function: fn, topic };
}

function choiceOf(id: string | undefined, options: Choice): object {
  if ((id === undefined) === (options.all === undefined))
    throw new LoamsError("VALIDATION_ERROR", "Give either a dead letter's id or --all");
  return { id, all: options.all, ...filterOf(options) };
}

function requireJson(bytes: Uint8Array): void {
  try {
    JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    throw new LoamsError(
      "VALIDATION_ERROR",
      "The data is not JSON; mend it, or name its type with --content-type",
    );
  }
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
