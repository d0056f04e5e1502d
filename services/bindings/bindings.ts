import { STATUS_CODES } from "node:http";
import { tooLarge } from "../../model/body.ts";
import { LoamsError } from "../../model/errors.ts";
import { KIB } from "../../model/limits.ts";
import { parseAs } from "../../model/problems.ts";
import type { Revision } from "../../model/revision.ts";
import type { Components, StoredComponent } from "../../store/components.ts";
import type { Agents } from "../agents.ts";
import { DaprError } from "../dapr/errors.ts";
import type { DaprdClient } from "../daprd/client.ts";
import { type Answer, EXCHANGE_BYTES, exchange } from "../exchange.ts";
import type { Caller } from "../identity/caller.ts";
import type { Guard } from "../identity/guard.ts";
import { HttpMetadata, redirected, requestOf, Truth } from "./http-request.ts";
import { BindingFailure, type BindingRequest, type BindingResult } from "./protocol.ts";

const METADATA_BYTES = 32 * KIB;
const MOST_REDIRECTS = 10;
const CALL_MS = 30_000;

interface BindingsParts {
  guard: Guard;
  components: Components;
  daprd: DaprdClient;
  agents: Agents;
}

/** Output bindings. Loams runs those of type `http`, and daprd the others. */
export class Bindings {
  readonly #parts: BindingsParts;

  constructor(parts: BindingsParts) {
    this.#parts = parts;
  }

  async invoke(caller: Caller, name: string, request: BindingRequest): Promise<BindingResult> {
    const { guard, components, daprd } = this.#parts;
    await guard.require(caller, "binding.invoke", name);
    const { org, environment } = caller.revision;
    const component = components.find({ org, environment, name });
    if (component?.kind !== "binding") {
      const message = `There is no binding "${name}" in ${environment}; \`loams binding add\` adds one`;
      throw new DaprError("NOT_FOUND", "ERR_INVOKE_OUTPUT_BINDING", message);
    }
    if (request.data.length > EXCHANGE_BYTES) throw tooLarge("The data", EXCHANGE_BYTES);
    if (JSON.stringify(request.metadata).length > METADATA_BYTES)
      throw tooLarge("The metadata", METADATA_BYTES);
    return component.runs_in === "loams"
      ? this.#overHttp(caller.revision, component, request)
      : daprd.invokeBinding(component, request);
  }

  async #overHttp(
    { org, network }: Revision,
    component: StoredComponent,
    call: BindingRequest,
  ): Promise<BindingResult> {
    const { components, agents } = this.#parts;
    const binding = HttpMetadata.parse(components.metadataOf(component));
    const asked = parseAs(Truth.optional(), call.metadata.errorIfNot2XX || undefined, "errorIfNot2XX");
    const peer = `The binding "${component.name}"`;
    const deadline = AbortSignal.timeout(CALL_MS);

    let request = requestOf(binding, call);
    for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
      const { url } = request;
      const agent = () => agents.to(url, org, network.allow);
      const answer = await exchange({ ...request, org, peer, deadline, agent });
      const next = redirected(binding, request, answer.status, answer.headers.location?.toString());
      if (next) {
        request = next;
      } else if (answer.status >= 300 && (asked ?? binding.errorIfNot2XX)) {
        throw new BindingFailure(`${peer} received status code ${answer.status}`, metadataOf(answer));
      } else {
        return { data: answer.body, metadata: metadataOf(answer) };
      }
    }
    throw new LoamsError("UPSTREAM_ERROR", `${peer} was redirected over ${MOST_REDIRECTS} times`, {
      started: true,
    });
  }
}

/** Headers are spelled as Go spells them, since that is what Dapr's clients look up. */
function metadataOf({ status, headers }: Answer): Record<string, string> {
  const entries = Object.entries(headers).map(([name, value]) => [
    name.replace(/(?<=^|-)[a-z]/g, (letter) => letter.toUpperCase()),
    [value].flat().join(", "),
  ]);
  const { Status: _clashesOverHttp, ...others } = Object.fromEntries(entries);
  return { ...others, statusCode: String(status), status: `${status} ${STATUS_CODES[status] ?? ""}`.trim() };
}
