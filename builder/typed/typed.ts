/** Builds a typed function into a `fetch` artifact: its handler, its validators, and the adapter around them. */
import { resolve } from "node:path";
import { BUNDLE } from "../../model/artifact.ts";
import { LoamsError } from "../../model/errors.ts";
import { type FunctionManifest, MANIFEST_FILE, settingsOf } from "../../model/manifest.ts";
import { bundle, specifierOf } from "../bundle.ts";
import { buildEntry } from "../fetch.ts";
import type { Builder } from "../function-build.ts";
import type { Project } from "../project.ts";
import { callsIn } from "./calls.ts";
import { type Description, describingEntry, evaluate } from "./evaluate.ts";
import { loadSchema, type SchemaFile } from "./schema-file.ts";

const SIDES = ["input", "output"] as const;

/** In the place of each secret, for a module that wants one as it loads. */
const NO_SECRET = "not-available-at-build-time";

export const buildTyped: Builder = async (project, name, fn) => {
  const { root, manifest } = project;
  const files = schemaFilesOf(project, fn);
  const source = entryOf(specifierOf(root, fn.entry ?? ""), [...files.keys()]);
  const modules = new Map([...files].map(([key, { code }]) => [`schema/${key}`, code]));
  const built = await buildEntry(root, { source, modules });
  const { inputs, log, workerd } = built;
  for (const side of SIDES) if (fn[side]) inputs.add(resolve(root, fn[side]));
  if (!built.bytes) return built;

  const textOf = (file: string): string => new TextDecoder().decode(workerd.files.get(file));
  const code = textOf(BUNDLE.workerd);
  const calls = callsIn(code, textOf(`${BUNDLE.workerd}.map`));
  const schedules = Object.entries(manifest.schedules ?? {}).filter(([, it]) => it.function === name);
  const ticks = schedules.map(([, { input = {} }]) => JSON.parse(JSON.stringify(input)));
  const described = workerd.usesTyped ? await describe(project, name, fn, ticks) : undefined;

  const errors = [
    ...calls.errors,
    ...SIDES.filter((side) => fn[side] && described?.[side]).map(
      (side) => `${MANIFEST_FILE}: functions.${name}.${side}: the code has an ${side} schema too; keep one`,
    ),
    ...schedules.flatMap(([schedule], i) => {
      const problems = files.get("input")?.problemsWith(ticks[i]) ?? described?.problems[i];
      return problems ? `${MANIFEST_FILE}: schedules.${schedule}.input: ${name} refuses it: ${problems}` : [];
    }),
  ];
  log.push(...[...files.values()].flatMap((file) => file.warnings), ...errors);
  if (errors.length > 0) return { bytes: undefined, log, inputs };
  const { title, description, risk, permissions } = fn;
  const [input, output] = SIDES.map((side) => files.get(side)?.schema ?? described?.[side]);
  return { ...built, calls: calls.names, typed: { title, description, risk, permissions, input, output } };
};

/** By "input", "output" and "collection/NAME". */
function schemaFilesOf({ root, manifest }: Project, fn: FunctionManifest): Map<string, SchemaFile> {
  const files = new Map<string, SchemaFile>();
  for (const side of SIDES) if (fn[side]) files.set(side, loadSchema(root, fn[side], side === "input"));
  for (const [name, { schema }] of Object.entries(manifest.collections ?? {}))
    if (fn.collections?.[name] === "write") files.set(`collection/${name}`, loadSchema(root, schema, true));
  return files;
}

function entryOf(specifier: string, keys: string[]): string {
  const sides = keys.flatMap((key, i) => (key.includes("/") ? [] : `${key}: schema${i}`));
  const collections = keys.flatMap((key, i) =>
    key.includes("/") ? `["${key.split("/")[1]}", schema${i}]` : [],
  );
  return [
    `import handler from ${specifier};`,
    'import { serve } from "loams:adapter";',
    ...keys.map((key, i) => `import schema${i} from "loams:schema/${key}";`),
    `export default serve(handler, { collections: new Map([${collections}]), ${sides} });`,
  ].join("\n");
}

async function describe(
  { root, manifest }: Project,
  name: string,
  fn: FunctionManifest,
  inputs: unknown[],
): Promise<Description> {
  const source = describingEntry(specifierOf(root, fn.entry ?? ""), inputs);
  const { files, errors } = await bundle(root, { source }, "workerd");
  if (errors[0]) throw new LoamsError("VALIDATION_ERROR", errors[0].text);
  const { vars, secrets = [] } = settingsOf(manifest, name, "development");
  return evaluate(files, { ...vars, ...Object.fromEntries(secrets.map((secret) => [secret, NO_SECRET])) });
}
