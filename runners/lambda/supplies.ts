import { LoamsError, systemCodeOf } from "../../model/errors.ts";
import type { EgressPolicy } from "../../model/host-rules.ts";
import type { Supplies } from "../../model/lambda-protocol.ts";
import type { Revision } from "../../model/revision.ts";
import type { RunnerSecrets } from "../../model/secrets.ts";
import type { RemoteServices } from "../../model/services-protocol.ts";

export interface Supplier {
  egressOf(org: string): EgressPolicy;
  services: Pick<RemoteServices, "url" | "tokenForCall">;
  secrets: Pick<RunnerSecrets, "placesOf">;
}

/** What one event needs from the server. Disposing of it ends the token. No secret is read. */
export async function borrow(
  supplier: Supplier,
  revision: Revision,
  invocationId: string,
  deadline: number,
): Promise<Disposable & { supplies: Supplies }> {
  const { services, secrets } = supplier;
  const { url } = services;
  const supplies = {
    egress: supplier.egressOf(revision.org),
    secrets: revision.secrets?.length ? await secrets.placesOf(revision).catch(forAuthor) : undefined,
  };
  if (url === undefined) return { supplies, [Symbol.dispose]() {} };
  const { token, end } = await services.tokenForCall(revision, invocationId, deadline).catch(forAuthor);
  return { supplies: { ...supplies, services: { url, token } }, [Symbol.dispose]: end };
}

/** Only a `LoamsError` is sure to name no path of the server's. */
function forAuthor(error: unknown): never {
  if (error instanceof LoamsError) throw error;
  const cause = systemCodeOf(error) ?? "an internal error";
  throw new LoamsError("UNAVAILABLE", `the server could not make a token or list the secrets: ${cause}`);
}
