/** Sets and deletes secrets, and sees that a deployment has all that it declares. */
import { LoamsError, messageOf } from "../model/errors.ts";
import type { Logger } from "../model/log.ts";
import { LEAST_REDACTED } from "../model/redactor.ts";
import { type Placement, placementKey } from "../model/revision.ts";
import { flawOf, type SecretChange } from "../model/secrets.ts";
import { Serial } from "../model/serial.ts";
import { OWN } from "../model/services-protocol.ts";
import type { Site } from "../model/site.ts";
import { secretsOf } from "../model/typed/endpoint.ts";
import type { StoreOf } from "../services/secrets/outside-store.ts";
import type { Secrets } from "../services/secrets/secrets.ts";
import type { NewSecret, SecretRow } from "../store/secrets.ts";
import type { Store } from "../store/store.ts";
import type { Sites } from "./sites.ts";

interface SetupParts {
  store: Store;
  secrets: Secrets;
  storeOf: StoreOf;
  sites: Sites;
  logger: Logger;
}

export interface Changed {
  row: SecretRow;
  warnings: string[];
}

export class SecretSetup {
  readonly #parts: SetupParts;
  readonly #byProject = new Serial();

  constructor(parts: SetupParts) {
    this.#parts = parts;
  }

  /** It makes the project if that is new, since a first deploy may already need the secret. */
  set(placement: Placement, name: string, change: SecretChange): Promise<Changed> {
    const { store, secrets } = this.#parts;
    return this.#byProject.run(placement.project, async () => {
      const { secret, write } = await this.#plan(placement, name, change);
      await store.projects.claim(placement.org, placement.project);
      await store.secrets.checkRoom(placement, name);
      const before = await store.secrets.find(placement, name);
      await write?.();
      const row = await store.secrets.put(placement, name, secret);
      secrets.changed(placement, name);
      const warnings: string[] = [];
      if (change.value !== undefined && change.value.length < LEAST_REDACTED)
        warnings.push(`A value of under ${LEAST_REDACTED} characters is not redacted from logs`);
      // It is not removed, since an instance may still be about to read it there.
      if (before && isWrittenOutside(before) && (before.store !== row.store || before.key !== row.key))
        warnings.push(`Its former value is still in the store "${before.store}", as ${before.key}`);
      return { row, warnings };
    });
  }

  delete(placement: Placement, name: string, force: boolean): Promise<Changed> {
    const { store, secrets, sites } = this.#parts;
    return this.#byProject.run(placement.project, async () => {
      const row = await store.secrets.find(placement, name);
      if (!row) {
        const message = `${placement.project} has no secret ${name} in ${placement.environment}; \`loams secret list\` shows those it has`;
        throw new LoamsError("NOT_FOUND", message);
      }
      const site = sites.find(placement);
      const users = site && readersOf(site, name).join(", ");
      if (users && !force) {
        const remedy = "take it out of the manifest and deploy, or pass --force to have them fail";
        throw new LoamsError("CONFLICT", `${name} is declared by ${users}; ${remedy}`);
      }
      await store.secrets.delete(row);
      secrets.changed(placement, name);
      const warnings = await this.#removeOutside(row);
      if (users) warnings.push(`Until it is set again, these can't start: ${users}`);
      return { row, warnings };
    });
  }

  /** Runs the deletion of a project, which takes its secrets along, and clears away what they leave elsewhere. */
  withProjectGone(org: string, project: string, remove: () => Promise<void>): Promise<void> {
    const { store, secrets, logger } = this.#parts;
    return this.#byProject.run(project, async () => {
      const rows = await store.secrets.list({ org, project });
      await remove();
      for (const row of rows) secrets.changed(row, row.name);
      const warnings = await Promise.all(rows.map((row) => this.#removeOutside(row)));
      for (const warning of warnings.flat()) logger.warn({ org, project }, warning);
    });
  }

  /** Resolves with the secrets that only a lost key could open. */
  async rotateKey(isLost: boolean): Promise<string[]> {
    const { store, secrets } = this.#parts;
    await store.sealer.rotate(isLost);
    const unreadable: string[] = [];
    for (const { name: org } of store.orgs.list()) {
      if (isLost) secrets.forget(org);
      for (const row of await store.secrets.list({ org, store: OWN.secrets }))
        await Promise.try(() => store.secrets.open(row)).catch(() =>
          unreadable.push(`${placementKey(row)}/${row.name}`),
        );
    }
    return unreadable;
  }

  async #plan(
    placement: Placement,
    name: string,
    { store = OWN.secrets, key, value }: SecretChange,
  ): Promise<{ secret: NewSecret; write?: () => Promise<void> }> {
    const flaw = value === undefined ? undefined : flawOf(value);
    if (flaw) refuse(`The value ${flaw}`);
    if (store === OWN.secrets) {
      if (key !== undefined) refuse("A key is one in another store; name that with --store");
      return { secret: { store, key: name, isLink: false, value: value ?? refuse("A value is required") } };
    }
    const outside = await this.#parts.storeOf(placement.org, store);
    const { writer } = outside;
    const given = key ?? (writer ? `${placement.project}/${placement.environment}/${name}` : name);
    const secret = { store, key: outside.fullKeyOf?.(given) ?? given, isLink: value === undefined };
    if (value === undefined) {
      if (await outside.has(secret.key)) return { secret };
      refuse(`The store "${store}" has no key ${JSON.stringify(secret.key)}; put the value there first`);
    }
    if (!writer || key !== undefined) refuse(`A link to a key in the store "${store}" takes no value`);
    return { secret, write: () => writer.put(secret.key, value) };
  }

  /** Resolves with a warning if that fails. What was only linked to is not ours to remove. */
  async #removeOutside(row: SecretRow): Promise<string[]> {
    if (!isWrittenOutside(row)) return [];
    try {
      await (await this.#parts.storeOf(row.org, row.store)).writer?.remove(row.key);
      return [];
    } catch (error) {
      return [`${row.key} is still in the store "${row.store}"; delete it there. ${messageOf(error)}`];
    }
  }
}

function isWrittenOutside(row: SecretRow): boolean {
  return row.store !== OWN.secrets && !row.is_link;
}

function refuse(message: string): never {
  throw new LoamsError("VALIDATION_ERROR", message);
}

function readersOf({ functions, endpoints, queries }: Site, secret: string): string[] {
  return [
    ...functions.flatMap(({ revision }) => (revision.secrets?.includes(secret) ? revision.function : [])),
    ...[...endpoints].flatMap(([name, it]) => (secretsOf(it).includes(secret) ? `the endpoint ${name}` : [])),
    ...[...queries].flatMap(([name, it]) => (it.database === secret ? `the query ${name}` : [])),
  ];
}
