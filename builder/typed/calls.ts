/** Finds the functions that a typed function calls. It reads the bundle, so shared code counts as far as it is used. */
import { originalPositionFor, TraceMap } from "@jridgewell/trace-mapping";
import { type AnyNode, type Program, parse } from "acorn";
import { ancestor } from "acorn-walk";

const ADVICE = 'write ctx.functions.call("name", input) with the name as a literal';
const UNTRACEABLE = "the build can't tell what is called through this";
/** `functions` taken out of a context. The bundler may have numbered it. */
const TAKEN_OUT = /^functions\d*$/;

type FunctionNode = Extract<AnyNode, { params: unknown }>;

export interface Calls {
  names: string[];
  /** Lines of the build's log. */
  errors: string[];
}

export function callsIn(code: string, sourceMap: string): Calls {
  const names = new Set<string>();
  const errors = new Set<string>();
  const map = new TraceMap(sourceMap);
  const refuse = ({ loc }: AnyNode, cause: string): void => {
    const { source, line, column } = originalPositionFor(map, loc?.start ?? { line: 1, column: 0 });
    // A library's `functions.call` is most likely something else. If it is not, the server refuses it.
    if (source === null || /^(?:node_modules\/|loams:)/.test(source)) return;
    errors.add(`${source}:${line}:${column + 1}: error: ${cause}; ${ADVICE}`);
  };

  const program = parse(code, { ecmaVersion: "latest", sourceType: "module", locations: true });
  const handler = handlerIn(program);
  const [first] = handler?.params ?? [];
  /** The handler's first parameter under any name, or elsewhere what goes by the usual one. */
  const isContext = (node: AnyNode, path: AnyNode[]): boolean =>
    isNamed(node, /^ctx\d*$/) ||
    (first?.type === "Identifier" &&
      node.type === "Identifier" &&
      node.name === first.name &&
      path.some((it) => it === handler));
  /** `functions` may be taken out of a context, but only under its own name. */
  const checkPattern = (pattern: AnyNode | undefined): void => {
    for (const part of pattern?.type === "ObjectPattern" ? pattern.properties : [])
      if (part.type === "Property" && isNamed(part.key, /^functions$/) && !isNamed(part.value, TAKEN_OUT))
        refuse(part, UNTRACEABLE);
  };
  const visit = (node: AnyNode, _state: unknown, path: AnyNode[]): void => {
    if (nameIn(node) !== "functions" && !isNamed(node, TAKEN_OUT)) return;
    const [call, member] = path.slice(-3, -1);
    const isCall = member !== undefined && nameIn(member) === "call";
    if (isCall && call?.type === "CallExpression" && call.callee === member) {
      const name = literalOf(call.arguments[0]);
      if (name === undefined) refuse(call, "the function to call is computed");
      else names.add(name);
    } else if (isCall || (node.type === "MemberExpression" && isContext(node.object, path))) {
      refuse(node, UNTRACEABLE);
    }
  };

  checkPattern(first);
  ancestor(program, {
    MemberExpression: visit,
    Identifier: visit,
    VariableDeclarator: ({ id, init }, _state, path) => init && isContext(init, path) && checkPattern(id),
  });
  return { names: [...names].sort(), errors: [...errors] };
}

/** The function that the generated entry, which ends the bundle, hands to the adapter. It may be inside `typed(…)`. */
function handlerIn({ body }: Program): FunctionNode | undefined {
  const values = body.flatMap((statement): [AnyNode | null, AnyNode | null | undefined][] => {
    if (statement.type === "FunctionDeclaration") return [[statement.id, statement]];
    return statement.type === "VariableDeclaration"
      ? statement.declarations.map(({ id, init }) => [id, init])
      : [];
  });
  const [, served] = values.at(-1) ?? [];
  return served?.type === "CallExpression" ? follow(served.arguments[0]) : undefined;

  function follow(node: AnyNode | null | undefined, steps = 8): FunctionNode | undefined {
    if (!node || steps === 0) return undefined;
    if ("params" in node) return node;
    if (node.type === "CallExpression") return follow(node.arguments.at(-1), steps - 1);
    if (node.type !== "Identifier") return undefined;
    return follow(values.find(([id]) => id?.type === "Identifier" && id.name === node.name)?.[1], steps - 1);
  }
}

function isNamed(node: AnyNode, name: RegExp): boolean {
  return node.type === "Identifier" && name.test(node.name);
}

function nameIn(node: AnyNode): string | undefined {
  if (node.type !== "MemberExpression") return undefined;
  return !node.computed && node.property.type === "Identifier"
    ? node.property.name
    : literalOf(node.property);
}

function literalOf(node: AnyNode | undefined): string | undefined {
  if (node?.type === "Literal" && typeof node.value === "string") return node.value;
  if (node?.type === "TemplateLiteral" && node.expressions.length === 0)
    return node.quasis[0]?.value.cooked ?? undefined;
  return undefined;
}
