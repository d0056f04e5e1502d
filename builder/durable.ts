/** Joins a function's `durable` module to its entry, in one bundle, so that the two share their state and one SDK. */
import { LoamsError } from "../model/errors.ts";
import { LIMITS } from "../model/limits.ts";
import { DURABLE_EXPORT } from "../model/replay-protocol.ts";
import { bundle, specifierOf } from "./bundle.ts";

const NO_ROUTES = "export default { fetch: () => new Response(null, { status: 404 }) };";

/** The source of the bundle's entry. It makes the `DurableModule` that the bootstrap reads. */
export function entryWith(root: string, durable: string, entry: string | undefined): string {
  return [
    entry === undefined ? NO_ROUTES : `export { default } from ${specifierOf(root, entry)};`,
    `import * as functions from ${specifierOf(root, durable)};`,
    'import { Codec, Core, OptionsBuilder, Registry } from "@resonatehq/sdk";',
    'import { Core as AsyncCore } from "@resonatehq/sdk/async";',
    `export const ${DURABLE_EXPORT} = { functions, Codec, Core, OptionsBuilder, Registry, AsyncCore };`,
  ].join("\n");
}

export async function exportsOf(root: string, durable: string): Promise<string[]> {
  const names = (await bundle(root, durable, "workerd")).exports.filter((name) => name !== "default");
  if (names.length > LIMITS.durableExports || names.some((name) => name.length > LIMITS.durableNameLength)) {
    const limits = `${LIMITS.durableExports} exports, with names of up to ${LIMITS.durableNameLength} characters`;
    throw new LoamsError("VALIDATION_ERROR", `${durable} may have ${limits}`);
  }
  if (names.length > 0) return names.sort();
  throw new LoamsError(
    "VALIDATION_ERROR",
    `${durable} has no named export; write \`export function* name(ctx) {…}\``,
  );
}
