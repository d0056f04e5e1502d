import { pairsOf } from "../../model/headers.ts";
import { FAILED_HEADER } from "../../model/instance-protocol.ts";
import type { LambdaRequest } from "../../model/lambda-protocol.ts";
import { log } from "../console.ts";
import { finishCall } from "../env/stores/bodies.ts";
import { type Handler, invoke } from "../invoke.ts";
import { headersOf } from "../node/response-head.ts";
import { currentCall } from "../progress.ts";
import type { Answer } from "./answer.ts";

interface CallSpec {
  invocationId: string;
  request: LambdaRequest;
  handler: Handler;
  env: unknown;
  answer: Answer;
}

/** Resolves after the body and all `waitUntil` work, since Lambda freezes what is left. */
export async function runCall({ invocationId, request, handler, env, answer }: CallSpec): Promise<void> {
  const work: unknown[] = [];
  const context = { waitUntil: (more: unknown) => void work.push(more), passThroughOnException() {} };
  const response = await invoke(invocationId, handler, requestOf(request), env, context);
  if (response.headers.get(FAILED_HEADER) === invocationId) answer.send({ type: "fail", cause: "threw" });
  else {
    // A stream's code runs when it is read, and what it logs is this call's.
    await currentCall.run({ id: invocationId, context, unreportedMs: 0 }, () =>
      send(response, request.method === "HEAD", answer).catch((error: unknown) => {
        log("error", "Uncaught (in response)", error);
        answer.send({ type: "fail", cause: "broke" });
      }),
    );
  }
  await finishCall(context, work);
}

function requestOf({ method, url, headers, base64 }: LambdaRequest): Request {
  const hasBody = base64 !== null && method !== "GET" && method !== "HEAD";
  return new Request(url, {
    method,
    headers: pairsOf(headers),
    body: hasBody ? Buffer.from(base64, "base64") : null,
    redirect: "manual",
  });
}

async function send(response: Response, isHead: boolean, answer: Answer): Promise<void> {
  answer.head(response.status, response.statusText, headersOf(response, isHead));

  const reader = response.body?.getReader();
  while (reader && !isHead && answer.isOpen) {
    const { done, value } = await reader.read();
    if (done) return answer.send({ type: "end" });
    if (!(value instanceof Uint8Array)) throw new TypeError("A response's stream may hold only bytes");
    await answer.data(value);
  }
  answer.send({ type: "end" });
  reader?.cancel().catch(() => {});
}
