/** Finds the functions that a typed function calls. It reads the bundle, so shared code counts as far as it is used. */
import { originalPositionFor, TraceMap } from "@jridgewell/trace-mapping";
import { type AnyNode, parse } from "acorn";
import { ancestor } from "acorn-walk";

const ADVICE = 'write ctx.functions.call("name", input) with the name as a literal';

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

  const visit = (node: AnyNode, _state: unknown, [...path]: AnyNode[]): void => {
    if (!isFunctions(node)) return;
    const [call, member] = path.slice(-3, -1);
    const isCalled =
      member && nameIn(member) === "call" && call?.type === "CallExpression" && call.callee === member;
    if (isCalled) {
      const name = literalOf(call.arguments[0]);
      if (name === undefined) refuse(call, "the function to call is computed");
      else names.add(name);
    } else if (node.type === "MemberExpression" && isNamed(node.object, /^(?:ctx|context)\d*$/)) {
      refuse(node, "the build can't tell what is called through this");
    }
  };
  const program = parse(code, { ecmaVersion: "latest", sourceType: "module", locations: true });
  ancestor(program, { MemberExpression: visit, Identifier: visit });
  return { names: [...names].sort(), errors: [...errors] };
}

/** `ctx.functions`, or `functions` taken out of it, which the bundler may have numbered. */
function isFunctions(node: AnyNode): boolean {
  return nameIn(node) === "functions" || isNamed(node, /^functions\d*$/);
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
