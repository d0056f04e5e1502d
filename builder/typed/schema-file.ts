/** Reads a JSON Schema, and compiles it to code, since workerd evaluates none at run time. */
import { _, Ajv, type CodeKeywordDefinition, type Options, str, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import standalone from "ajv/dist/standalone/index.js";
import { fullFormats } from "ajv-formats/dist/formats.js";
import { LoamsError, messageOf } from "../../model/errors.ts";
import { parseAs } from "../../model/problems.ts";
import { JsonSchema } from "../../model/typed/json-schema.ts";
import { linearPattern, nativePattern } from "../../model/typed/patterns.ts";
import { problemOf } from "../../model/typed/schema-errors.ts";
import { readJsonc } from "../jsonc.ts";

const DIALECTS = { "2020-12": Ajv2020, "2019-09": Ajv2019, "draft-07": Ajv };

/** ajv's own divides exactly, and so finds 19.99 no multiple of 0.01. This allows for the rounding of the two. */
const MULTIPLE_OF: CodeKeywordDefinition = {
  keyword: "multipleOf",
  type: "number",
  schemaType: "number",
  error: { message: ({ schemaCode }) => str`must be multiple of ${schemaCode}` },
  code(context) {
    const { data, schema: step } = context;
    const times = _`(${data} / ${step})`;
    context.pass(
      Number.isInteger(step)
        ? _`${data} % ${step} === 0`
        : _`Math.abs(Math.round(${times}) - ${times}) <= Math.abs(${times}) * 2 * Number.EPSILON`,
    );
  },
};

export interface SchemaFile {
  schema: JsonSchema;
  /** A module whose default export is the validator. */
  code: string;
  warnings: string[];
  problemsWith(value: unknown): string | undefined;
}

/** With `fillsDefaults`, the validator gives a missing property its `default`. */
export function loadSchema(root: string, file: string, fillsDefaults: boolean): SchemaFile {
  const schema = parseAs(JsonSchema, readJsonc(root, file), file);
  const { $schema: dialect = "2020-12", $async: _async, ...body } = schema;
  const [, Dialect] = Object.entries(DIALECTS).find(([name]) => String(dialect).includes(name)) ?? [];
  if (!Dialect)
    return refuse(`${file}: $schema: must be one of the drafts ${Object.keys(DIALECTS).join(", ")}`);

  const warnings = new Set<string>();
  const ajv = new Dialect(optionsWith(fillsDefaults, (text) => warnings.add(`${file}: warning: ${text}`)));
  ajv.removeKeyword("multipleOf").addKeyword(MULTIPLE_OF);
  let validate: ValidateFunction;
  try {
    if (!ajv.validateSchema(body)) throw new Error(`is no JSON Schema: ${wordsFor(ajv)}`);
    validate = ajv.compile(body);
  } catch (error) {
    const advice = error instanceof Ajv.MissingRefError ? "; a $ref must point into the same file" : "";
    return refuse(`${file}: ${messageOf(error)}${advice}`);
  }
  return {
    schema,
    code: moduleOf(standalone.default(ajv, validate)),
    warnings: [...warnings],
    problemsWith: (value) => (validate(structuredClone(value)) ? undefined : wordsFor(validate)),
  };
}

function optionsWith(useDefaults: boolean, warn: (text: string) => void): Options {
  const regExp = (source: string): { test(text: string): boolean; toString(): string } => {
    const native = nativePattern(source);
    const linear = linearPattern(source);
    if (!linear)
      warn(`the pattern ${JSON.stringify(source)} needs backtracking, so only cpu_ms bounds its time`);
    return { test: (text) => (linear ?? native).test(text), toString: () => String(native) };
  };
  return {
    useDefaults,
    allErrors: true,
    ownProperties: true,
    formats: fullFormats,
    strict: false,
    strictSchema: "log",
    strictNumbers: true,
    logger: { log() {}, error() {}, warn: (text) => warn(String(text).replace("strict mode: ", "")) },
    code: {
      source: true,
      esm: true,
      formats: _`fullFormats`,
      regExp: Object.assign(regExp, { code: "patternOf" }),
    },
  };
}

/** Text from the schema can't pass for such a `require`, since its quotes are escaped. */
function moduleOf(generated: string): string {
  const code = generated.replace(/require\("ajv\/dist\/runtime\/(equal|ucs2length)"\)\.default/g, "$1");
  const imports = [
    /\b(?:equal|ucs2length|fullFormats)\b/.test(code) &&
      'import { equal, fullFormats, ucs2length } from "loams:keywords";',
    /\bpatternOf\b/.test(code) && 'import { patternOf } from "loams:patterns";',
  ];
  return [...imports, code].filter(Boolean).join("\n");
}

function wordsFor({ errors }: Pick<ValidateFunction, "errors">): string {
  return [...new Set(errors?.map(problemOf))].join("; ");
}

function refuse(message: string): never {
  throw new LoamsError("VALIDATION_ERROR", message);
}
