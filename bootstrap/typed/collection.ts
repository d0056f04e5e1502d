import type { Capability } from "../../model/typed/protocol.ts";
import type { Collection, StoredRecord } from "../../sdk/index.ts";
import { ServiceError } from "../env/ask.ts";
import { type Compiled, check } from "./checks.ts";

/** Of an update with no `revision`, which is read, changed, checked and written until no other comes between. */
const UPDATE_ATTEMPTS = 50;

export type Use = <Answer>(capability: Capability, body: object) => Promise<Answer>;

/** There is no validator for a collection that the function may not write, and the server then refuses. */
export function collectionOf<Data>(
  name: string,
  use: Use,
  validator: Compiled | undefined,
): Collection<Data> {
  /** Revision 0 is that of a record that is not there. */
  async function write(
    id: string | undefined,
    given: unknown,
    revision: number,
  ): Promise<StoredRecord<Data>> {
    const data = await check(validator, JSON.parse(JSON.stringify(given) ?? "null"));
    if (data.problems !== undefined)
      throw new ServiceError(
        "VALIDATION_ERROR",
        `The record does not fit the schema of ${name}: ${data.problems}`,
      );
    return use("collections.write", { name, id, data: data.value, revision });
  }
  const get: Collection<Data>["get"] = (id) => use("collections.get", { name, id });

  return {
    get,
    create: (data, options) => write(options?.id, data, 0),
    async update(id, changes, { revision } = {}) {
      for (let attempt = 1; ; attempt++) {
        const record = await get(id);
        if (!record) throw new ServiceError("NOT_FOUND", `${name} has no record ${JSON.stringify(id)}`);
        // The changes would otherwise be laid over another revision than the one that is named.
        if (revision !== undefined && revision !== record.revision)
          throw new ServiceError(
            "CONFLICT",
            `The record ${JSON.stringify(id)} is at revision ${record.revision}`,
          );
        try {
          return await write(id, { ...record.data, ...changes }, record.revision);
        } catch (error) {
          const isRace = revision === undefined && Reflect.get(Object(error), "code") === "CONFLICT";
          if (!isRace || attempt === UPDATE_ATTEMPTS) throw error;
          await new Promise((resolve) => setTimeout(resolve, Math.random() * 5 * attempt));
        }
      }
    },
    delete: (id, options) => use("collections.delete", { ...options, name, id }),
    query: (query) => use("collections.query", { ...query, name }),
    count: (query) => use("collections.count", { ...query, name }),
  };
}
