import { LoamsError } from "../model/errors.ts";
import type { Revision } from "../model/revision.ts";
import type { InvocationRequest, Protocol, Runner } from "../runners/runner.ts";

const NEEDS: Record<Protocol, [name: string, remedy: string]> = {
  websocket: [
    "a WebSocket",
    "a fetch function on the supervisor, or an http-port app on the supervisor or Knative",
  ],
  grpc: ["gRPC", "an http-port app on the supervisor or Knative"],
};

/** Why the revision's runner can't carry the request, if it can't. */
export function protocolRefusal(
  { isUpgrade, isGrpc }: InvocationRequest,
  { contract, runner: name }: Revision,
  runner: Runner | undefined,
): LoamsError | undefined {
  if (!runner || !(isUpgrade || isGrpc)) return undefined;
  const protocol = isUpgrade ? "websocket" : "grpc";
  if (runner.capabilities.protocols?.[contract]?.includes(protocol)) return undefined;
  const [what, remedy] = NEEDS[protocol];
  const problem = `The runner "${name}" can't carry ${what} to a function of the contract "${contract}"`;
  return new LoamsError("CONFIGURATION_ERROR", `${problem}; that takes ${remedy}`);
}
