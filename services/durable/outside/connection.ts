/** Requests to an outside Resonate server, and the stream of messages from it. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import { Agent, request } from "undici";
import { z } from "zod";
import { LoamsError, systemCodeOf } from "../../../model/errors.ts";
import { MIB } from "../../../model/limits.ts";
import type { Logger } from "../../../model/log.ts";
import { fromJson } from "../../../model/problems.ts";
import {
  type Answer,
  Message,
  PROTOCOL_VERSION,
  PromiseRecord,
  TaskRecord,
} from "../../../model/resonate.ts";

const REQUEST_MS = 10_000;
const ANSWER_BYTES = 256 * MIB;
const RECONNECT_MS = { first: 250, longest: 10_000 };

const Records = z.object({
  promise: PromiseRecord.optional(),
  task: TaskRecord.nullish().transform((task) => task ?? undefined),
  preload: z.array(PromiseRecord).optional(),
  promises: z.array(PromiseRecord).optional(),
  cursor: z.string().nullish(),
});

function replyWith<Data extends object>(data: z.ZodType<Data>) {
  return z
    .object({ head: z.object({ status: z.int() }), data: z.union([z.string(), data]) })
    .transform(({ head: { status }, data }) =>
      typeof data === "string" ? { status, reason: data } : { status, ...data },
    );
}

export type Reply = Answer & Pick<z.infer<typeof Records>, "promises" | "cursor">;
const Reply: z.ZodType<Reply> = replyWith(Records.extend({ action: replyWith(Records).optional() }));

export interface OutsideSettings {
  url: string;
  token: string | undefined;
  /** The group that this installation polls in. Each installation on one Resonate server needs its own. */
  group: string;
}

export class Connection {
  readonly #settings: OutsideSettings;
  readonly #logger: Logger;
  readonly #headers: Record<string, string>;
  readonly #agent = new Agent({ connections: 64, maxResponseSize: ANSWER_BYTES });
  readonly #closing = new AbortController();

  constructor(settings: OutsideSettings, logger: Logger) {
    this.#settings = settings;
    this.#logger = logger;
    this.#headers = settings.token === undefined ? {} : { authorization: `Bearer ${settings.token}` };
  }

  enveloped(kind: string, data: object): object {
    return {
      kind,
      head: { corrId: randomUUID(), version: PROTOCOL_VERSION, auth: this.#settings.token },
      data,
    };
  }

  /** It rejects if the fault is the server's or the operator's, and not the request's. */
  async send(kind: string, data: object): Promise<Reply> {
    let cause: string;
    try {
      const { statusCode, body } = await request(this.#settings.url, {
        method: "POST",
        body: JSON.stringify(this.enveloped(kind, data)),
        dispatcher: this.#agent,
        headers: { ...this.#headers, "content-type": "application/json" },
        signal: AbortSignal.timeout(REQUEST_MS),
      });
      const reply = fromJson(Reply, await body.text());
      if (reply && [200, 300, 400, 404, 409, 422].includes(reply.status)) return reply;
      cause = reply ? `status ${statusCode}` : `status ${statusCode}, and not its protocol`;
    } catch (error) {
      cause = systemCodeOf(error) ?? "no answer";
    }
    throw new LoamsError("UNAVAILABLE", `The Resonate server failed (${cause})`, { started: true });
  }

  /** Until it is stopped or closed. What is sent while there is no stream is lost, and the server sends it again if it matters. */
  async poll(onMessage: (message: Message) => void): Promise<void> {
    const { url, group } = this.#settings;
    const { signal } = this.#closing;
    for (
      let pauseMs = RECONNECT_MS.first;
      !signal.aborted;
      pauseMs = Math.min(2 * pauseMs, RECONNECT_MS.longest)
    ) {
      let cause = "it ended the stream";
      try {
        const options = { headers: this.#headers, dispatcher: this.#agent, bodyTimeout: 0, signal };
        const { statusCode, body } = await request(`${url}/poll/${group}/${randomUUID()}`, options);
        if (statusCode === 200) pauseMs = RECONNECT_MS.first;
        else cause = `status ${statusCode}`;
        const parser = createParser({
          onEvent({ data }) {
            const message = fromJson(Message, data);
            if (message) onMessage(message);
          },
        });
        for await (const text of body.setEncoding("utf8")) parser.feed(text);
      } catch (error) {
        cause = systemCodeOf(error) ?? "no answer";
      }
      if (!signal.aborted)
        this.#logger.warn({ cause }, "The Resonate server can't be polled, so no durable task is run");
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  }

  stopPolling(): void {
    this.#closing.abort();
  }

  close(): Promise<void> {
    this.stopPolling();
    return this.#agent.close();
  }
}
