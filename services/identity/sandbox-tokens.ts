import { randomBytes } from "node:crypto";
import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { operationsOf } from "../../model/grants.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Revision } from "../../model/revision.ts";
import type { Store } from "../../store/store.ts";
import type { Claims } from "./biscuit-jobs.ts";
import { BiscuitThread } from "./biscuit-thread.ts";
import type { Caller } from "./caller.ts";
import { altered, labelled, readToken, unauthenticated } from "./label.ts";
import type { Roster } from "./roster.ts";
import { Verdicts } from "./verdicts.ts";

const MINT_MS = 10_000;

type Stored = Pick<Store, "sandboxKeys" | "projects">;

/** What a member of a cluster may be the only one to know: a call's token, by its id, or a revision that it readies. */
export type Held = "token" | "revision";
export type Elsewhere = (kind: Held, id: string) => Promise<Revision | undefined>;

/** Mints and checks the tokens of remote instances. Minting has a thread of its own, where no holder's input goes. */
export class SandboxTokens {
  readonly #store: Stored;
  readonly #roster: Roster;
  readonly #elsewhere: Elsewhere | undefined;
  readonly #mint = new BiscuitThread(MINT_MS);
  readonly #verdicts = new Verdicts();
  /** By their tokens' ids. Only what is here is good, so nothing that has ended comes back with a restart. */
  readonly #calls = new Map<string, Revision>();

  constructor(store: Stored, roster: Roster, elsewhere?: Elsewhere) {
    this.#elsewhere = elsewhere;
    this.#store = store;
    this.#roster = roster;
  }

  async forCall(
    revision: Revision,
    invocationId: string,
    deadline: number,
  ): Promise<{ token: string; end(): void }> {
    const { token, id, expiresAt, forget } = await this.#issue(revision, invocationId, deadline);
    const end = (): void => {
      clearTimeout(timer);
      this.#calls.delete(id);
      forget();
    };
    const timer = setTimeout(end, Math.max(0, expiresAt - Date.now())).unref();
    this.#calls.set(id, revision);
    return { token, end };
  }

  async forInstance(revision: Revision): Promise<{ token: string; expiresAt: number }> {
    const { token, expiresAt } = await this.#issue(revision, "", Number.POSITIVE_INFINITY);
    return { token, expiresAt };
  }

  /** Rejects unless the token is good now. */
  async callerOf(token: string): Promise<Caller> {
    const { sandboxKeys, projects } = this.#store;
    const now = Date.now();
    const label = readToken(token, (id) => sandboxKeys.find(id), now);
    const claims = (await this.#verdicts.of(label, label.biscuit, now))?.claims;
    if (claims?.id !== label.id) throw altered();
    const { operations, invocation } = claims;
    if (operations.length === 0)
      throw unauthenticated("The sandbox token has been narrowed, and allows nothing now");
    if (claims.projectId !== (await projects.claimOn(claims.project))?.id)
      throw unauthenticated("The sandbox token's project has been deleted");
    const [kind, id]: [Held, string] = invocation ? ["token", claims.id] : ["revision", claims.revision];
    const revision = this.held(kind, id) ?? (await this.#elsewhere?.(kind, id));
    if (revision) return { revision, operations, invocationId: invocation || undefined };
    throw unauthenticated(`The sandbox token's ${invocation ? "call has ended" : "revision is not served"}`);
  }

  held(kind: Held, id: string): Revision | undefined {
    return kind === "token" ? this.#calls.get(id) : this.#roster.find(id);
  }

  forget(org: string): void {
    this.#verdicts.forget(org);
  }

  async close(): Promise<void> {
    await Promise.all([this.#mint.close(), this.#verdicts.close()]);
  }

  async #issue(
    revision: Revision,
    invocation: string,
    deadline: number,
  ): Promise<{ token: string; id: string; expiresAt: number; forget(): void }> {
    const { org, project, environment, version } = revision;
    const projectId = (await this.#store.projects.claimOn(project))?.id;
    if (projectId === undefined)
      throw new LoamsError("NOT_FOUND", `The project "${project}" has been deleted`);
    const key = await this.#store.sandboxKeys.current();
    const id = randomBytes(16).toString("base64url");
    const expiresAt = Math.floor(Math.min(deadline, Date.now() + LIMITS.sandboxTokenMs));
    const claims: Claims = {
      id,
      org,
      project,
      projectId,
      environment,
      version,
      invocation,
      function: revision.function,
      revision: revision.id,
      operations: operationsOf(revision),
    };
    const job = { mint: { keyId: key.id, seed: key.seed, claims, expiresAt } };
    const biscuit = z.string().parse(await this.#mint.run(job));
    const label = { key, org, id, expiresAt };
    const forget = this.#verdicts.remember(label, biscuit, claims);
    return { token: labelled(label, biscuit), id, expiresAt, forget };
  }
}
