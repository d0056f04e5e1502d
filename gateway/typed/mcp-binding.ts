/** An MCP endpoint: Streamable HTTP with no sessions. Each request has a server of its own, so ids never meet. */
import {
  type CallToolResult,
  createMcpHandler,
  isLegacyRequest,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type Tool,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { LoamsError, messageOf } from "../../model/errors.ts";
import { isObject, parseJson, weightOf } from "../../model/json.ts";
import { LIMITS } from "../../model/limits.ts";
import { unknown } from "../../model/problems.ts";
import { functionOf, type SiteEndpoint, type SiteFunction } from "../../model/site.ts";
import type { EndpointOf } from "../../model/typed/endpoint.ts";
import type { Result } from "../../model/typed/execution.ts";
import type { JsonSchema } from "../../model/typed/json-schema.ts";
import type { Principal } from "../../model/typed/protocol.ts";
import type { Signature } from "../../model/typed/signature.ts";
import { scopesOf } from "./auth/challenges.ts";
import { type Answer, type Binding, type Exchange, NotAllowed } from "./exchange.ts";
import { Denial } from "./executor.ts";

const SILENT = { debug() {}, info() {}, warn() {}, error() {} };

/** The SDK makes an ajv for each server unless it is given something, though only elicitation would use it. */
const NO_VALIDATOR = {
  getValidator(): never {
    throw new Error("The gateway applies no tenant's schema");
  },
};

const HINTS: Record<NonNullable<Signature["risk"]>, Tool["annotations"]> = {
  read: { readOnlyHint: true, destructiveHint: false },
  write: { readOnlyHint: false, destructiveHint: false },
  destructive: { readOnlyHint: false, destructiveHint: true },
};

export class McpBinding implements Binding {
  readonly methods = ["POST"];
  readonly #at: SiteEndpoint;
  readonly #tools: ReadonlyMap<string, { fn: SiteFunction; tool: Tool }>;
  readonly #hasScopes: boolean;

  constructor(at: SiteEndpoint, { tools }: EndpointOf<"mcp">) {
    const functions = tools.flatMap((name) => functionOf(at.site, name) ?? []);
    this.#at = at;
    this.#tools = new Map(functions.map((fn) => [fn.revision.function, { fn, tool: toolOf(fn) }]));
    this.#hasScopes = scopesOf(at).length > 0;
  }

  async answer(exchange: Exchange): Promise<Answer> {
    if (exchange.path !== "" && exchange.path !== "/")
      throw new LoamsError("NOT_FOUND", `The MCP endpoint is ${this.#at.prefix}, with no further path`);
    // A client may look for where to sign in with a GET, so that comes first.
    const caller = await exchange.authenticate();
    if (exchange.request.method !== "POST") throw new NotAllowed(this.methods);
    const bytes = await exchange.body();
    let sent: unknown;
    try {
      sent = parseJson(bytes, "The body");
    } catch (cause) {
      return refusal(ProtocolErrorCode.ParseError, messageOf(cause));
    }
    if (Array.isArray(sent)) return this.#answerBatch(exchange, caller, sent);
    const { denial, ...answer } = await this.#answerOne(exchange, caller, sent);
    if (!denial || !this.#maySignIn(caller)) return answer;
    throw caller.type === "jwt" ? denial : new LoamsError("UNAUTHENTICATED", denial.message);
  }

  /** Only 2025-03-26 has batches. The SDK never answers one that has an id twice, or that cancels a part of itself. */
  async #answerBatch(exchange: Exchange, caller: Principal, messages: unknown[]): Promise<Answer> {
    if (messages.length === 0 || messages.length > LIMITS.mcpBatch || !messages.every(isObject))
      return refusal(
        ProtocolErrorCode.InvalidRequest,
        `A batch must have from 1 to ${LIMITS.mcpBatch} messages`,
      );
    const bodies: string[] = [];
    for (const message of messages) bodies.push((await this.#answerOne(exchange, caller, message)).body);
    const answers = bodies.filter(Boolean);
    return answers.length > 0 ? { status: 200, body: `[${answers}]` } : { status: 202, body: "" };
  }

  async #answerOne(
    exchange: Exchange,
    caller: Principal,
    message: unknown,
  ): Promise<Answer & { denial?: Denial }> {
    let called: Result | undefined;
    const server = (): Server =>
      this.#server(async (fn, input) => {
        called = await exchange.run(fn, caller, input);
        return called;
      });
    const response = await respond(server, requestOf(exchange), message);
    const body = await response.text();
    if (!called) exchange.reserve(body.length);
    return {
      status: response.status,
      body,
      ...(called?.error instanceof Denial && { denial: called.error }),
    };
  }

  /** Such a client is told by HTTP, so that it asks its user for more. Any other gets a result for its model. */
  #maySignIn({ type }: Principal): boolean {
    return this.#hasScopes && (type === "jwt" || type === "public");
  }

  #server(run: (fn: SiteFunction, input: unknown) => Promise<Result>): Server {
    const { site, name, endpoint } = this.#at;
    const server = new Server(
      { name: `${site.project}/${name}`, version: site.deployment ?? "" },
      { capabilities: { tools: {} }, instructions: endpoint.description, jsonSchemaValidator: NO_VALIDATOR },
    );
    server.setRequestHandler("tools/list", () => ({
      tools: [...this.#tools.values()].map(({ tool }) => tool),
    }));
    server.setRequestHandler("tools/call", async ({ params }) => {
      const found = this.#tools.get(params.name);
      if (!found)
        throw new ProtocolError(
          ProtocolErrorCode.InvalidParams,
          unknown("tool", params.name, [...this.#tools.keys()]),
        );
      const result = toolResultOf(await run(found.fn, params.arguments ?? {}));
      return result.isError ? result : server.projectCallToolResult(result, found.tool.outputSchema);
    });
    return server;
  }
}

/** Revisions before 2026-07-28 begin with `initialize`. By itself the SDK would answer those with a stream of one event. */
async function respond(server: () => Server, request: Request, parsedBody: unknown): Promise<Response> {
  if (!(await isLegacyRequest(request, parsedBody))) {
    const options = { legacy: "reject", responseMode: "json", maxSubscriptions: 0, logger: SILENT } as const;
    return createMcpHandler(server, options).fetch(request, { parsedBody });
  }
  const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
  await server().connect(transport);
  return transport.handleRequest(request, { parsedBody }).finally(() => transport.close());
}

function refusal(code: ProtocolErrorCode, message: string): Answer {
  return { status: 400, body: JSON.stringify({ jsonrpc: "2.0", id: null, error: { code, message } }) };
}

/** Every answer is JSON, so it is of no matter whether the client would also take a stream. */
function requestOf({ request }: Exchange): Request {
  const own = Object.entries(request.headers).filter(
    ([name]) => name.startsWith("mcp-") || name === "content-type",
  );
  const headers = own.map(([name, value]): [string, string] => [name, String(value)]);
  return new Request("http://endpoint/", {
    method: "POST",
    headers: [...headers, ["accept", "application/json, text/event-stream"]],
  });
}

function toolOf({ revision, typed = {} }: SiteFunction): Tool {
  const { title, description, risk, input, output } = typed;
  return {
    name: revision.function,
    title,
    description,
    inputSchema: { ...(input && withObjectProperties(input)), type: "object" },
    outputSchema: output && withObjectProperties(output),
    annotations: {
      ...(risk && HINTS[risk]),
      openWorldHint: revision.network.allow.length > 0 || Boolean(revision.calls?.length),
    },
  };
}

/** `true` and `false` are schemas too, but for one as a property some clients refuse the whole list of tools. */
function withObjectProperties(schema: JsonSchema): JsonSchema {
  if (!isObject(schema.properties)) return schema;
  const properties = Object.entries(schema.properties).map(([name, it]) => [
    name,
    it === true ? {} : it || { not: {} },
  ]);
  return { ...schema, properties: Object.fromEntries(properties) };
}

function toolResultOf({ output, error }: Result): CallToolResult {
  const failure = (code: string, text: string): CallToolResult => ({
    isError: true,
    content: [{ type: "text", text: `${code}: ${text}` }],
  });
  if (error) return failure(error.code, error.message);
  try {
    const bytes = Buffer.from(output);
    weightOf(bytes, "The output");
    const value = parseJson(bytes, "The output");
    return {
      content: [{ type: "text", text: typeof value === "string" ? value : output }],
      structuredContent: value,
    };
  } catch (cause) {
    return failure("UPSTREAM_ERROR", messageOf(cause));
  }
}
