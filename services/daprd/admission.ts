/** Whether an org may have a daprd connect where it asks. */
import { isIP } from "node:net";
import { type Endpoint, HTTP_BINDING, type Metadata } from "../../model/components.ts";
import { LoamsError, systemCodeOf } from "../../model/errors.ts";
import { type Destination, unbracketed } from "../../model/host-rules.ts";
import { unknown } from "../../model/problems.ts";
import type { DoorOptions } from "../door.ts";
import { isPublic } from "../egress-guard.ts";
import type { ComponentTypes } from "./component-types.ts";
import { egressRefusalOf, vet } from "./vetting.ts";

export interface AdmissionParts {
  hasShared: boolean;
  types: ComponentTypes;
  egress: Pick<DoorOptions, "policyOf" | "resolverOf">;
}

const WAY_OUT = "or run a daprd of the org's own, and name it with `loams daprd attach`";

/** For the shared daprd. Resolves with where the component will connect. */
export async function admit(
  parts: AdmissionParts,
  org: string,
  typeName: string,
  metadata: Metadata,
): Promise<Endpoint[]> {
  if (!parts.hasShared)
    throw new LoamsError("CONFLICT", `This server has no shared daprd. Ask the operator for one, ${WAY_OUT}`);
  const type = parts.types.get(typeName);
  if (!type) {
    const start = typeName.indexOf(".") + 1;
    const known = [HTTP_BINDING, ...parts.types.keys()].filter((it) =>
      it.startsWith(typeName.slice(0, start)),
    );
    const cause = unknown(
      "type",
      typeName.slice(start),
      known.map((it) => it.slice(start)),
    );
    throw new LoamsError(
      "VALIDATION_ERROR",
      `type: ${cause}\nFor ${typeName}, ask the operator to allow it, ${WAY_OUT}`,
    );
  }
  const endpoints = await Promise.all(vet(type, metadata).map((it) => endpointOf(parts, org, it)));
  const domain = type.domain && { host: `*.${type.domain}`, port: 443, isPrivate: false };
  return domain ? [...endpoints, allowed(parts, org, domain)] : endpoints;
}

/** A name is looked up only if the policy allows it at all. */
export async function endpointOf(
  parts: AdmissionParts,
  org: string,
  { host, port }: Destination,
): Promise<Endpoint> {
  allowed(parts, org, { host, port, isPrivate: false });
  const address = unbracketed(host);
  const resolve = parts.egress.resolverOf(org);
  const found = isIP(address)
    ? [{ address }]
    : await resolve(host).catch((error) => {
        throw new LoamsError("VALIDATION_ERROR", `${host} could not be looked up (${systemCodeOf(error)})`);
      });
  return allowed(parts, org, { host, port, isPrivate: !found.every((it) => isPublic(it.address)) });
}

function allowed({ egress }: AdmissionParts, org: string, endpoint: Endpoint): Endpoint {
  const refusal = egressRefusalOf(egress.policyOf(org), endpoint);
  if (refusal) throw new LoamsError("FORBIDDEN", refusal);
  return endpoint;
}
