import type { FAILURE_CODES } from "../model/typed/protocol.ts";
import type { Context } from "./context.ts";

/** The part of Standard Schema, with its JSON Schema extension, that is used. zod 4.2 and later have it. */
export interface Schema<Input = unknown, Output = Input> {
  readonly "~standard": {
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
    validate(value: unknown): Checked<Output> | Promise<Checked<Output>>;
    readonly jsonSchema: Record<"input" | "output", (options: { target: "draft-2020-12" }) => object>;
  };
}

type Checked<Value> =
  { readonly value: Value; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

export interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** A typed function, which is its module's default export. */
export type Handler<Input = unknown, Output = unknown> = (
  ctx: Context,
  input: Input,
) => Output | Promise<Output>;

/**
 * Gives a function zod schemas in place of files of JSON Schema, and their types.
 *
 * @example
 * export default typed({ input: z.object({ id: z.string() }), output: Ticket }, async (ctx, { id }) => …);
 */
export function typed<Input = unknown, Output = unknown>(
  schemas: { input?: Schema<unknown, Input>; output?: Schema<Output, unknown> },
  handler: Handler<Input, NoInfer<Output>>,
): Handler<Input, Output> {
  return Object.assign((ctx: Context, input: Input) => handler(ctx, input), { schemas });
}

/**
 * A failure that the caller is to be told of. Of anything else that a function throws, only the log says more.
 *
 * @example
 * throw new FunctionError("NOT_FOUND", `There is no ticket ${id}`);
 */
export class FunctionError extends Error {
  override readonly name = "FunctionError";
  readonly code: (typeof FAILURE_CODES)[number];

  constructor(code: FunctionError["code"], message: string) {
    super(message);
    this.code = code;
  }
}
