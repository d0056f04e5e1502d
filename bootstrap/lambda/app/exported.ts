/** Calls an app that is only exported, with no socket. serverless-http holds the whole response until it ends. */
import type { RequestListener, ServerResponse } from "node:http";
import { setImmediate as nextTurnOfLoop } from "node:timers/promises";
import serverless from "serverless-http";
import { forwardable } from "../../../model/headers.ts";
import { mendRequest, mendResponse, TOO_LARGE } from "./mend.ts";
import type { CallApp } from "./request.ts";

const DECLARED_LENGTH = new Set(["content-length"]);

/** Of Express, Koa or Fastify. serverless-http would reach Fastify by `inject`, which rewrites the target. */
export async function listenerOf(app: object): Promise<RequestListener | undefined> {
  const method = (name: string) => {
    const value: unknown = Reflect.get(app, name);
    return typeof value === "function" ? value.bind(app) : undefined;
  };
  if (!method("routing")) return method("callback")?.() ?? method("handle");
  await method("ready")?.();
  return method("routing");
}

export function throughServerlessHttp(listener: RequestListener): CallApp {
  return async (request, answer) => {
    const { promise: broken, reject } = Promise.withResolvers<never>();
    let response: ServerResponse | undefined;
    const app: RequestListener = (incoming, outgoing) => {
      response = outgoing;
      mendRequest(incoming, request, reject);
      mendResponse(outgoing, answer.room, reject);
      listener(incoming, outgoing);
    };
    // Its own `end` of an empty request must pass before the app listens, and `finish` come before its `close`.
    const pause = (): Promise<void> => nextTurnOfLoop();
    const handler = serverless(app, { binary: true, request: pause, response: pause });
    const event = { httpMethod: request.method, body: request.body };
    const result = await Promise.race([handler(event, {}), broken]).catch((error: unknown) => {
      response?.emit("close");
      if (error !== TOO_LARGE) throw error;
    });
    if (!result || !response) return answer.send({ type: "fail", cause: "size" });

    const { statusCode, statusMessage } = response;
    const body = Buffer.from(Reflect.get(result, "body"), "base64");
    const lines = Object.entries(response.getHeaders()).flatMap(([name, values = []]) =>
      [values].flat().flatMap((value) => [name, String(value)]),
    );
    const hasBody = request.method !== "HEAD" && statusCode !== 204 && statusCode !== 304;
    const declared = Number(response.getHeader("content-length") ?? body.length);
    if (hasBody && declared !== body.length)
      throw new RangeError(`The response has ${body.length} bytes, and a Content-Length of ${declared}`);
    const sized = [...forwardable(lines, DECLARED_LENGTH), "content-length", String(body.length)];
    answer.head(statusCode, statusMessage, hasBody ? sized : forwardable(lines));
    await answer.data(body);
    answer.send({ type: "end" });
  };
}
