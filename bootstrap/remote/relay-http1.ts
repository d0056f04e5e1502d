import { Agent, createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { pipeline } from "node:stream";
import { type HeaderLines, pairsOf, writeHead } from "../../model/headers.ts";
import { LIMITS } from "../../model/limits.ts";
import { TOKEN_HEADER } from "../../model/services-protocol.ts";
import type { Destination, FindAccess } from "./access.ts";
import { checkedDestination, dial, IDLE_MS, type OwnRoutes, type Relay, refusalOf } from "./upstream.ts";

/** `Transfer-Encoding` stays in a request, since Node frames the body as that says. */
const NOT_SENT = new Set(["connection", "expect", "host", "keep-alive", "upgrade", TOKEN_HEADER]);
const NOT_RETURNED = new Set(["connection", "keep-alive", "transfer-encoding"]);

export function http1Relay(find: FindAccess, own?: OwnRoutes): Relay {
  const maxHeaderSize = LIMITS.headerBytes;
  const agent = new Agent({ keepAlive: true, timeout: IDLE_MS });
  agent.createConnection = ({ host }) => dial(new URL(host ?? ""), "http/1.1");

  function pass(near: IncomingMessage, response: ServerResponse, { origin, path, token }: Destination): void {
    const headers = ["host", origin.host, TOKEN_HEADER, token, ...without(near.rawHeaders, NOT_SENT)];
    // The agent keeps connections by `host`, which only `createConnection` reads.
    const far = request({ agent, host: origin.href, method: near.method, path, headers, maxHeaderSize });
    far.on("error", (error) => refuse(near, response, error));
    far.on("response", (answer) => {
      const { statusCode = 502, statusMessage = "", rawHeaders } = answer;
      writeHead(response, statusCode, statusMessage, without(rawHeaders, NOT_RETURNED));
      answer.once("end", () => response.addTrailers(pairsOf(answer.rawTrailers)));
      pipeline(answer, response, () => {});
    });
    response.once("close", () => {
      if (response.writableFinished && far.writableFinished) return;
      near.unpipe(far).resume();
      far.destroy();
    });
    near.pipe(far);
  }

  // An app keeps its connection for as long as it likes, so none is closed under a request.
  const server = createServer({ keepAliveTimeout: 0, maxHeaderSize }, (near, response) => {
    const served =
      own?.(near.method ?? "", near.url ?? "", near)?.then(({ status, headers, body }) =>
        response.writeHead(status, headers).end(body),
      ) ??
      checkedDestination(find, near.url).then(
        (destination) => response.destroyed || pass(near, response, destination),
      );
    served.catch((error) => refuse(near, response, error));
  });
  return { take: (socket) => void server.emit("connection", socket.resume()), close: () => agent.destroy() };
}

function refuse(near: IncomingMessage, response: ServerResponse, error: unknown): void {
  if (response.headersSent) return;
  const { status, headers, body } = refusalOf(error);
  response.writeHead(status, headers).end(body);
  near.resume();
}

function without(lines: HeaderLines, names: ReadonlySet<string>): HeaderLines {
  return pairsOf(lines).flatMap((pair) => (names.has(pair[0].toLowerCase()) ? [] : pair));
}
