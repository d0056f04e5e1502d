/** One request that the server makes for an org, with a deadline, and its answer read whole. */
import type { IncomingHttpHeaders } from "node:http";
import type { Dispatcher } from "undici";
import { readWhole } from "../model/body.ts";
import { LoamsError, systemCodeOf } from "../model/errors.ts";
import { FairShare } from "../model/fair-share.ts";
import { EgressRefusal } from "../model/host-rules.ts";
import { MIB } from "../model/limits.ts";

/** As in daprd. */
export const EXCHANGE_BYTES = 4 * MIB;

/** The answers that are being read, of all orgs together. */
const answerMemory = new FairShare(256 * MIB);

export interface Question {
  org: string;
  /** What messages call the other side. */
  peer: string;
  url: URL;
  agent(): Dispatcher;
  method: string;
  headers: Record<string, string>;
  body?: Uint8Array | string | undefined;
  deadline: AbortSignal;
}

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

export async function exchange(question: Question): Promise<Answer> {
  const { org, url, method, headers, body, deadline: signal } = question;
  let heldBytes = 0;
  try {
    const path = url.pathname + url.search;
    const response = await question
      .agent()
      .request({ origin: url.origin, path, method, headers, body, signal });
    const whole = await readWhole(response.body, EXCHANGE_BYTES, (bytes) => {
      const hasRoom = answerMemory.take(org, bytes);
      if (hasRoom) heldBytes += bytes;
      return hasRoom;
    }).finally(() => response.body.on("error", () => {}).destroy());
    return { status: response.statusCode, headers: response.headers, body: whole };
  } catch (error) {
    throw failureOf(error, question);
  } finally {
    answerMemory.give(org, heldBytes);
  }
}

/** The other side may have acted, unless the request never left. */
function failureOf(error: unknown, { peer, deadline }: Question): LoamsError {
  if (error instanceof EgressRefusal) return new LoamsError("FORBIDDEN", error.message);
  if (deadline.aborted) return new LoamsError("TIMEOUT", `${peer} did not answer in time`, { started: true });
  if (error instanceof LoamsError)
    return new LoamsError("UPSTREAM_ERROR", `The answer of ${peer} was dropped. ${error.message}`, {
      started: true,
    });
  const code = systemCodeOf(error) ?? "no answer";
  return new LoamsError("UPSTREAM_ERROR", `${peer} could not be reached (${code})`, {
    started: code !== "ECONNREFUSED",
  });
}
