/** Whatever the package exports is promised to keep working. A name may be added here on purpose, and never taken away. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { ROOT } from "../support/machine.ts";

const PROMISED = {
  "./cdk": { values: ["LoamsAccount"], types: ["LoamsAccountProps"] },
  "./runner": {
    values: ["RunnerError"],
    types: [
      "Artifact",
      "Capabilities",
      "HeaderLines",
      "Health",
      "Invocation",
      "InvocationContext",
      "InvocationRequest",
      "Protocol",
      "RemoteServices",
      "ResponseSink",
      "Revision",
      "Runner",
      "RunnerErrorKind",
      "RunnerFactory",
      "Settlement",
      "Usage",
    ],
  },
  "./sdk": {
    values: ["FunctionError", "typed"],
    types: [
      "Collection",
      "Context",
      "Env",
      "Filter",
      "Handler",
      "KVNamespace",
      "R2Bucket",
      "R2MultipartUpload",
      "R2Object",
      "R2ObjectBody",
      "ServiceError",
      "StoredRecord",
    ],
  },
};

const { exports: entries } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));

function namesDeclaredIn(path) {
  const program = ts.createProgram([path], { allowJs: true, noLib: true, noResolve: true, types: [] });
  const checker = program.getTypeChecker();
  const module = checker.getSymbolAtLocation(program.getSourceFile(path));
  // With nothing resolved, the names behind a star would be missed.
  expect(readFileSync(path, "utf8")).not.toMatch(/^export (?:type )?\*/m);
  return checker.getExportsOfModule(module).map((it) => it.name);
}

test("the package has three modules and two files", () => {
  expect(Object.keys(entries)).toEqual([...Object.keys(PROMISED), "./loams.schema.json", "./meter.proto"]);
});

test.each(Object.entries(PROMISED))("%s exports what is promised, and no more", (name, { values, types }) => {
  expect(namesDeclaredIn(join(ROOT, entries[name].types)).sort()).toEqual([...values, ...types].sort());
  expect(namesDeclaredIn(join(ROOT, entries[name].default)).sort()).toEqual(values);
});
