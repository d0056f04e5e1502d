import { z } from "zod";
import { COMPONENT_LIMITS, Component, Endpoint, Metadata } from "../model/components.ts";
import { LoamsError } from "../model/errors.ts";
import { parseJsonAs } from "../model/problems.ts";
import { Serial } from "../model/serial.ts";
import type { Sealer } from "./sealer.ts";
import type { Database } from "./tables.ts";

/** Its id is new each time that it changes. */
const StoredComponent = Component.extend({ id: z.string(), endpoints: z.array(Endpoint) });
export type StoredComponent = z.infer<typeof StoredComponent>;

/** Secret stores have one set of names. Each environment has another, for its bindings and brokers together. */
export type Slot = Pick<Component, "org" | "environment" | "name">;

function slotOf({ environment, name }: Slot): string {
  return `${environment ?? "secrets"}/${name}`;
}

/** Each org's secret stores, bindings and brokers. Also held in memory, with their metadata still sealed. */
export class Components {
  readonly #database: Database;
  readonly #sealer: Sealer;
  readonly #byOrg = new Map<string, Map<string, { component: StoredComponent; sealed: string }>>();
  readonly #changes = new Serial();

  private constructor(database: Database, sealer: Sealer) {
    this.#database = database;
    this.#sealer = sealer;
  }

  static async load(database: Database, sealer: Sealer): Promise<Components> {
    const components = new Components(database, sealer);
    await components.reload();
    return components;
  }

  async reload(): Promise<void> {
    const rows = await this.#database.selectFrom("components").selectAll().execute();
    const read = rows.map(({ org, document, metadata }) => {
      const component = parseJsonAs(StoredComponent, document, `A stored component of org "${org}"`);
      const known = this.find(component);
      return { component: known?.id === component.id ? known : component, metadata };
    });
    this.#byOrg.clear();
    for (const { component, metadata } of read) this.#hold(component, metadata);
  }

  find(slot: Slot): StoredComponent | undefined {
    return this.#byOrg.get(slot.org)?.get(slotOf(slot))?.component;
  }

  list(org: string): StoredComponent[] {
    return Array.from(this.#byOrg.get(org)?.values() ?? [], (it) => it.component);
  }

  /** It holds credentials. */
  metadataOf(slot: Slot): Metadata {
    const held = this.#byOrg.get(slot.org)?.get(slotOf(slot));
    if (!held) throw new LoamsError("NOT_FOUND", `"${slot.name}" has been deleted`);
    return parseJsonAs(Metadata, this.#sealer.open(contextOf(slot), held.sealed), "Stored metadata");
  }

  /** Replaces one of the same kind and name. */
  put(component: StoredComponent, metadata: Metadata): Promise<void> {
    const { org, name, kind } = component;
    return this.#changes.run(org, async () => {
      const old = this.find(component);
      if (old && old.kind !== kind)
        throw new LoamsError("CONFLICT", `"${name}" is already a ${old.kind} in ${old.environment}`);
      if (!old && this.list(org).length >= COMPONENT_LIMITS.perOrg) {
        const limit = `${COMPONENT_LIMITS.perOrg} secret stores, bindings and brokers`;
        throw new LoamsError("CONFLICT", `An org may have ${limit}; delete one first`);
      }
      const sealed = this.#sealer.seal(contextOf(component), JSON.stringify(metadata));
      const values = { document: JSON.stringify(component), metadata: sealed };
      await this.#database
        .insertInto("components")
        .values({ org, slot: slotOf(component), ...values })
        .onConflict((conflict) => conflict.columns(["org", "slot"]).doUpdateSet(values))
        .execute();
      this.#hold(component, sealed);
    });
  }

  delete(slot: Slot): Promise<void> {
    return this.#changes.run(slot.org, async () => {
      await this.#database
        .deleteFrom("components")
        .where("org", "=", slot.org)
        .where("slot", "=", slotOf(slot))
        .execute();
      this.#byOrg.get(slot.org)?.delete(slotOf(slot));
    });
  }

  #hold(component: StoredComponent, sealed: string): void {
    const slots = this.#byOrg.get(component.org) ?? new Map();
    this.#byOrg.set(component.org, slots.set(slotOf(component), { component, sealed }));
  }
}

function contextOf(slot: Slot): string {
  return `component/${slot.org}/${slotOf(slot)}`;
}
