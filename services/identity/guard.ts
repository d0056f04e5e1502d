import { LoamsError } from "../../model/errors.ts";
import { missingGrant, type Operation } from "../../model/grants.ts";
import type { Org } from "../../model/org.ts";
import type { Revision } from "../../model/revision.ts";
import { projectIsGone } from "../../store/data-quota.ts";
import type { Store } from "../../store/store.ts";
import type { Caller } from "./caller.ts";

/** Decides what a function may do. */
export interface Authorizer {
  /** Why the operation on this name is refused, if it is. Rejects when that can't be told. */
  refusalOf(revision: Revision, operation: Operation, name: string): Promise<string | undefined>;
  /** Empties what it has cached for the org. */
  forget?(org: string): void;
}

export const deploymentGrants: Authorizer = {
  async refusalOf(revision, operation, name) {
    const key = missingGrant(revision, operation, name);
    const how = operation === "collection.write" ? ' as "write"' : "";
    return key && `${JSON.stringify(name.slice(0, 128))} is not in the function's \`${key}\`${how}`;
  },
};

interface Owners {
  orgs: Pick<Store["orgs"], "get">;
  projects: Pick<Store["projects"], "isOwned">;
}

/** Each service asks this before it touches anything, whichever protocol it was called by. */
export class Guard {
  readonly #authorizer: Authorizer;
  readonly #owners: Owners;

  constructor(authorizer: Authorizer, owners: Owners) {
    this.#authorizer = authorizer;
    this.#owners = owners;
  }

  /** Resolves with the caller's org, whose quotas then apply. */
  async require(caller: Caller, operation: Operation, name: string): Promise<Org> {
    const refusal = await this.#refusalOf(caller, operation, name);
    if (refusal) throw new LoamsError("FORBIDDEN", refusal);
    return this.activeOrg(caller);
  }

  async allows(caller: Caller, operation: Operation, name: string): Promise<boolean> {
    return !(await this.#refusalOf(caller, operation, name));
  }

  forget(org: string): void {
    this.#authorizer.forget?.(org);
  }

  activeOrg({ revision }: Caller): Org {
    const org = this.#owners.orgs.get(revision.org);
    if (org.suspended) throw new LoamsError("FORBIDDEN", "The function's org is suspended");
    return org;
  }

  async #refusalOf(caller: Caller, operation: Operation, name: string): Promise<string | undefined> {
    this.activeOrg(caller);
    const { revision } = caller;
    const refusal = await this.#authorizer.refusalOf(revision, operation, name);
    if (!(await this.#owners.projects.isOwned(revision))) throw projectIsGone();
    if (refusal || caller.operations?.includes(operation) !== false) return refusal;
    return `The token does not allow ${operation}`;
  }
}
