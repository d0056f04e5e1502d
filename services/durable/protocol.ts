/** Resonate's HTTP API: one route that takes every request, and one that workers poll. */
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { z } from "zod";
import { LoamsError, STATUS_BY_CODE } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import { parseAs, parseJsonAs } from "../../model/problems.ts";
import { CPU_HEADER } from "../../model/replay-protocol.ts";
import { type Answer, PROTOCOL_VERSION, Request } from "../../model/resonate.ts";
import type { Placement } from "../../model/revision.ts";
import type { ServiceContext } from "../context.ts";
import type { Pollers } from "./pollers.ts";
import type { Worker } from "./worker.ts";

const NOT_SERVED = /^(?:schedule|debug)\.|\.search$/;

const Head = z.object({ corrId: z.string().max(256), version: z.string().max(64) });
const Kinded = z.object({ kind: z.string().max(64), head: Head });
const Envelope = Kinded.extend({ data: z.looseObject({ action: Kinded.loose().optional() }) });
type Envelope = z.infer<typeof Envelope>;

/** Who is asking. `allow` rejects unless its credential is good for that. */
export interface Client {
  placement: Placement;
  allow(operation: "durable.read" | "durable.write"): Promise<unknown>;
}

export async function serveRequest(c: ServiceContext, client: Client, worker: Worker): Promise<Response> {
  const envelope = parseJsonAs(Envelope, String(await c.var.body(LIMITS.durableRequestBytes)), "The request");
  const { kind, head } = envelope;
  try {
    if (head.version !== PROTOCOL_VERSION)
      throw new LoamsError(
        "VALIDATION_ERROR",
        `This server speaks version ${PROTOCOL_VERSION} of the protocol`,
      );
    if (NOT_SERVED.test(kind))
      return respond(envelope, { status: 501, reason: `Loams does not serve ${kind}` });
    const request = parseAs(Request, envelope, kind);
    await client.allow(kind.endsWith(".get") ? "durable.read" : "durable.write");
    return respond(
      envelope,
      await worker.send(client.placement, request, Number(c.req.header(CPU_HEADER)) || undefined),
    );
  } catch (error) {
    if (!(error instanceof LoamsError)) throw error;
    const { code, message } = error;
    return respond(envelope, { status: STATUS_BY_CODE[code], reason: message });
  }
}

export async function servePoll(
  c: ServiceContext,
  { placement, allow }: Client,
  pollers: Pollers,
): Promise<Response> {
  const { group = "", pid = "" } = c.req.param();
  const check = (): Promise<unknown> => allow("durable.write");
  await check();
  const { outgoing: stream } = c.env;
  pollers.add({ placement, group, pid, stream, check });
  c.set("status", 200);
  stream.setHeader("content-type", "text/event-stream");
  stream.setHeader("cache-control", "no-store, no-transform");
  const head: NodeJS.WritableStream = stream;
  head.write(":\n\n");
  return RESPONSE_ALREADY_SENT;
}

function respond(envelope: Envelope, answer: Answer): Response {
  const action = envelope.data.action && answer.action && enveloped(envelope.data.action, answer.action);
  return Response.json(enveloped(envelope, answer, action), { status: answer.status });
}

function enveloped({ kind, head }: z.infer<typeof Kinded>, answer: Answer, action?: object): object {
  const { status, reason, ...data } = answer;
  return { kind, head: { ...head, status }, data: reason ?? { ...data, action } };
}
