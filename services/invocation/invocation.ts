import { forwardable } from "../../model/headers.ts";
import type { Gateway, InternalRequest, InternalResponse } from "../../model/internal-call.ts";
import { TOKEN_HEADER } from "../../model/services-protocol.ts";
import { DaprError } from "../dapr/errors.ts";
import type { Caller } from "../identity/caller.ts";
import type { Guard } from "../identity/guard.ts";

/** Names the function that a request of any other form is meant for. */
export const TARGET_HEADER = "dapr-app-id";

const NOT_THE_CALLERS = new Set([
  TOKEN_HEADER,
  TARGET_HEADER,
  "dapr-caller-app-id",
  "dapr-caller-namespace",
  "dapr-callee-app-id",
]);

interface Circumstances {
  /** The call that the function says it is in. A credential that names one overrules it. */
  parent?: string | undefined;
  signal: AbortSignal;
}

/** Calls another function of the caller's project and environment, at most once. */
export class Invocation {
  readonly #gateway: Gateway;
  readonly #guard: Guard;

  constructor(gateway: Gateway, guard: Guard) {
    this.#gateway = gateway;
    this.#guard = guard;
  }

  async call(
    caller: Caller,
    name: string,
    request: InternalRequest,
    { parent, signal }: Circumstances,
  ): Promise<InternalResponse> {
    const { revision, invocationId } = caller;
    await this.#guard.require(caller, "function.call", name);
    const fn = this.#gateway.functionIn(revision, name);
    if (!fn) {
      const message = `${revision.project} has no function ${JSON.stringify(name.slice(0, 100))} in ${revision.environment}`;
      throw new DaprError("NOT_FOUND", "ERR_DIRECT_INVOKE", message);
    }
    if (fn.typed)
      throw new DaprError(
        "FORBIDDEN",
        "ERR_DIRECT_INVOKE",
        `${name} is a typed function, which only ctx.functions.call reaches`,
      );
    const headers = [
      ...forwardable(request.headers, NOT_THE_CALLERS),
      ...["dapr-caller-app-id", revision.function],
      ...["dapr-caller-namespace", revision.project],
      ...["dapr-callee-app-id", name],
    ];
    return this.#gateway.call(
      fn,
      {
        trigger: "internal",
        subject: revision.function,
        parent: invocationId ?? parent?.slice(0, 64),
        signal,
      },
      { ...request, headers },
    );
  }
}
