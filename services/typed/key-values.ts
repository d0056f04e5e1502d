/** `ctx.storage` and `ctx.cache`: JSON values of one function, environment and caller tenant. */
import { z } from "zod";
import { tooLarge } from "../../model/body.ts";
import { LIMITS } from "../../model/limits.ts";
import { table } from "../../model/problems.ts";
import { functionKey } from "../../model/revision.ts";
import type { StateSpace } from "../../model/state.ts";
import { isStorable } from "../../model/typed/filter.ts";
import type { Capability } from "../../model/typed/protocol.ts";
import type { Store } from "../../store/store.ts";
import { type Serve, taking, type Use } from "./use.ts";

/** What an `Authorizer` knows a function's own storage and cache by. */
const OWN = "own";

const Key = z
  .string()
  .min(1)
  .refine(
    (key) => Buffer.byteLength(key) <= LIMITS.stateKeyBytes,
    `must have at most ${LIMITS.stateKeyBytes} bytes`,
  )
  .refine(isStorable, "must be Unicode text with no NUL");

const Named = table({ key: Key });
const Given = table({
  key: Key,
  value: z.unknown().refine((value) => value !== undefined, "must be JSON, and so not undefined"),
  ttlSeconds: z
    .int()
    .min(1)
    .max(2 ** 31 - 1)
    .optional(),
});
const Matching = table({
  pattern: Key.refine((pattern) => pattern.split("*").length <= 2, 'may hold only one "*"'),
  limit: z.int().min(1).max(LIMITS.recordsPerPage).default(100),
  after: Key.optional(),
});

export function storageCapabilities({
  state,
}: Pick<Store, "state">): Record<Extract<Capability, `storage.${string}`>, Serve> {
  async function keysOf(
    space: StateSpace,
    { pattern, limit, after = "" }: z.infer<typeof Matching>,
  ): Promise<string[]> {
    const [prefix = "", suffix] = pattern.split("*");
    const found = await state.keys(
      space,
      { prefix, suffix: suffix ?? "", after, limit: suffix === undefined ? 1 : limit },
      new Date(),
    );
    return suffix === undefined ? found.filter((key) => key === pattern) : found;
  }
  const remove = async (use: Use, keys: string[]): Promise<undefined> => {
    const org = await use.require("storage.write", OWN);
    await state.write(
      org,
      spaceOf(use),
      keys.map((key) => ({ key, value: null })),
      new Date(),
    );
  };

  return {
    "storage.get": taking(Named, async (use, { key }) => {
      await use.require("storage.read", OWN);
      const entry = (await state.read(spaceOf(use), [key], new Date())).get(key);
      use.hold.reserve(entry?.value.length ?? 0);
      return entry && new TextDecoder().decode(entry.value);
    }),
    "storage.set": taking(Given, async (use, { key, value, ttlSeconds }) => {
      const org = await use.require("storage.write", OWN);
      await state.write(
        org,
        spaceOf(use),
        [{ key, value: Buffer.from(jsonOf(value)), ttlSeconds }],
        new Date(),
      );
      return undefined;
    }),
    "storage.delete": taking(Named, (use, { key }) => remove(use, [key])),
    "storage.list": taking(Matching, async (use, request) => {
      await use.require("storage.read", OWN);
      const keys = await keysOf(spaceOf(use), request);
      const entries = await state.read(spaceOf(use), keys, new Date());
      for (const { value } of entries.values()) use.hold.reserve(value.length);
      const pairs = keys.flatMap((key) => {
        const entry = entries.get(key);
        return entry ? `{"key":${JSON.stringify(key)},"value":${new TextDecoder().decode(entry.value)}}` : [];
      });
      return `[${pairs}]`;
    }),
    "storage.deleteMany": taking(Matching, async (use, request) => {
      await use.require("storage.write", OWN);
      const keys = await keysOf(spaceOf(use), request);
      await remove(use, keys);
      return String(keys.length);
    }),
  };
}

export function cacheCapabilities({
  cache,
  projects,
}: Pick<Store, "cache" | "projects">): Record<Extract<Capability, `cache.${string}`>, Serve> {
  /** With the project's id, so that a later one of its name starts empty. */
  async function placeOf(
    use: Use,
    access: "read" | "write",
    key: string,
  ): Promise<[org: string, key: string]> {
    const { fn, caller } = use.execution;
    await use.require(`cache.${access}`, OWN);
    const claim = await projects.claimOn(fn.revision.project);
    return [fn.revision.org, [claim?.id, functionKey(fn.revision), caller.tenant, key].join("\0")];
  }
  return {
    "cache.get": taking(Named, async (use, { key }) =>
      (await cache.get(...(await placeOf(use, "read", key))))?.toString(),
    ),
    "cache.set": taking(Given, async (use, { key, value, ttlSeconds }) => {
      await cache.set(...(await placeOf(use, "write", key)), Buffer.from(jsonOf(value)), ttlSeconds);
      return undefined;
    }),
    "cache.delete": taking(
      Named,
      async (use, { key }) => void (await cache.delete(...(await placeOf(use, "write", key)))),
    ),
  };
}

/** No store that the Dapr API can name starts with "@". */
function spaceOf({ execution: { fn, caller } }: Use): StateSpace {
  const { org, project, environment, function: name } = fn.revision;
  return { org, project, environment, function: name, store: `@${caller.tenant ?? ""}` };
}

function jsonOf(value: unknown): string {
  const json = JSON.stringify(value);
  if (Buffer.byteLength(json) > LIMITS.stateValueBytes) throw tooLarge("The value", LIMITS.stateValueBytes);
  return json;
}
