/** Makes a `fetch` handler of a typed function. It is bundled with the function, and not with the bootstrap. */
import { STATUS_BY_CODE } from "../../model/errors.ts";
import {
  FAILURE_CODES,
  TYPED_HEADER,
  type TypedFailure,
  type TypedRequest,
} from "../../model/typed/protocol.ts";
import type { Context, Handler } from "../../sdk/index.ts";
import type { Schema } from "../../sdk/typed.ts";
import { type Compiled, check } from "./checks.ts";
import { CallContext } from "./context.ts";

type Schemas<Kind> = { input?: Kind; output?: Kind };
type Typed = Handler & { schemas?: Schemas<Schema> };

/** What the builder has made of the manifest's files. */
export interface Validators extends Schemas<Compiled> {
  collections: Map<string, Compiled>;
}

export function serve(
  handler: unknown,
  validators: Validators,
): { fetch(request: Request, env: Context["env"]): Promise<Response> } {
  if (!isTyped(handler))
    throw new Error("The entry's default export is no function. Export async (ctx, input) => output");
  const schemas = { ...handler.schemas, ...validators };
  return {
    async fetch(request, env) {
      if (!request.headers.has(TYPED_HEADER)) return new Response(null, { status: 404 });
      const call: TypedRequest = JSON.parse(await request.text());
      const input = await check(schemas.input, call.input);
      if (input.problems !== undefined)
        return failure("VALIDATION_ERROR", `The input is not valid: ${input.problems}`, false);

      const ctx = new CallContext(call, request, env, validators.collections);
      let result: unknown;
      try {
        result = await handler(ctx, input.value);
      } catch (error) {
        // The function may have its own copy of the SDK.
        const code = FAILURE_CODES.find((it) => it === Reflect.get(Object(error), "code"));
        if (code && error instanceof Error && error.name === "FunctionError")
          return failure(code, error.message);
        throw error;
      } finally {
        ctx.close();
      }
      return answerWith(result, schemas.output);
    },
  };
}

/** JSON Schema describes what is sent, in which a date is text. zod describes the value itself. */
async function answerWith(result: unknown, schema: Compiled | Schema | undefined): Promise<Response> {
  const jsonOf = (value: unknown): string => JSON.stringify(value) ?? "null";
  const output = await check(
    schema,
    schema && !("~standard" in schema) ? JSON.parse(jsonOf(result)) : result,
  );
  if (output.problems === undefined) return new Response(jsonOf(output.value));
  console.error(`The output is not valid: ${output.problems}`);
  return failure("UPSTREAM_ERROR", "The function's output does not fit its schema; `loams logs` says how");
}

function failure(code: TypedFailure["code"], message: string, started = true): Response {
  return Response.json({ code, message, started } satisfies TypedFailure, { status: STATUS_BY_CODE[code] });
}

function isTyped(value: unknown): value is Typed {
  return typeof value === "function";
}

export interface Description extends Schemas<object> {
  /** For each of the inputs, what is wrong with it. */
  problems: (string | null)[];
}

/** For the builder: a function's zod schemas as JSON Schema, and whether they take some inputs. */
export async function describe(handler: unknown, inputs: unknown[]): Promise<Description> {
  const { input, output } = (isTyped(handler) && handler.schemas) || {};
  const convert = (schema: Schema | undefined, side: "input" | "output"): object | undefined => {
    if (schema && !schema["~standard"]?.jsonSchema)
      throw new Error(
        `The ${side} schema can't be made into JSON Schema; use zod 4.2 or later, and not zod/mini`,
      );
    return schema?.["~standard"].jsonSchema[side](CONVERSION);
  };
  return {
    input: convert(input, "input"),
    output: convert(output, "output"),
    problems: await Promise.all(inputs.map(async (value) => (await check(input, value)).problems ?? null)),
  };
}

/** What JSON Schema can't say, such as a date or a transform's result, is described as any value. */
const CONVERSION = { target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } } as const;
