/** zod schemas are code, so they are read by running it: in a workerd with no network, no disk and no secret. */
import { execFile } from "node:child_process";
import { mkdtempDisposable, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { z } from "zod";
import { BUNDLE, indexWith } from "../../model/artifact.ts";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import { parseJsonAs } from "../../model/problems.ts";
import { JsonSchema } from "../../model/typed/json-schema.ts";

const MARK = "\x1edescription ";

const Description = z.object({
  input: JsonSchema.optional(),
  output: JsonSchema.optional(),
  problems: z.array(z.string().nullable()),
});
export type Description = z.infer<typeof Description>;

/** The source of the entry to evaluate. */
export function describingEntry(specifier: string, inputs: unknown[]): string {
  return `import handler from ${specifier};
    import { describe } from "loams:adapter";
    const inputs = JSON.parse(${JSON.stringify(JSON.stringify(inputs))});
    export default { test: async () => console.log(${JSON.stringify(MARK)} + JSON.stringify(await describe(handler, inputs))) };`;
}

export async function evaluate(
  files: Map<string, Uint8Array>,
  vars: Record<string, string>,
): Promise<Description> {
  await using folder = await mkdtempDisposable(join(tmpdir(), "loams-schemas-"));
  for (const [name, bytes] of files) await writeFile(join(folder.path, name), bytes);
  await writeFile(join(folder.path, "config"), configOf([...files.keys()], Object.keys(vars)));
  const workerd: { default: string } = createRequire(import.meta.url)("workerd");
  const { stdout } = await promisify(execFile)(workerd.default, ["test", "config"], {
    cwd: folder.path,
    env: Object.fromEntries(Object.entries(vars).map(([name, value]) => [`VAR_${name}`, value])),
    timeout: LIMITS.startWallMs,
    killSignal: "SIGKILL",
    maxBuffer: 16 * MIB,
  }).catch(({ killed, stderr }: { killed: boolean; stderr: string }) => {
    const thrown = /\w*Error: .*/.exec(stderr)?.[0] ?? "it did not load";
    const cause = killed ? `it was still loading after ${LIMITS.startWallMs / 1000} s` : thrown;
    throw new LoamsError("VALIDATION_ERROR", `its schemas could not be read from the module: ${cause}`);
  });
  const line = stdout.split("\n").findLast((it) => it.startsWith(MARK)) ?? "";
  return parseJsonAs(Description, line.slice(MARK.length), "its zod schemas");
}

/** The names are the builder's own and those of vars, so none needs escaping. */
function configOf(files: string[], vars: string[]): string {
  const modules = [
    `(name = "main", esModule = embed "${BUNDLE.workerd}")`,
    ...files
      .filter((name) => name.endsWith(".wasm"))
      .map((name) => `(name = "${name}", wasm = embed "${name}")`),
  ];
  return `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (services = [
  (name = "main", worker = (
    modules = [${modules.join(", ")}],
    compatibilityDate = "${indexWith({}).compatibilityDate}",
    bindings = [${vars.map((name) => `(name = "${name}", fromEnvironment = "VAR_${name}")`).join(", ")}]
  )),
  (name = "internet", network = (allow = []))
]);`;
}
