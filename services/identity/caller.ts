import type { Operation } from "../../model/grants.ts";
import type { Revision } from "../../model/revision.ts";

/** Who asks something of a service. It comes from a credential, never from a request field. */
export interface Caller {
  readonly revision: Revision;
  /** If the credential is narrowed to some. */
  readonly operations?: readonly Operation[];
  /** If the credential is narrowed to one. */
  readonly invocationId?: string | undefined;
}
