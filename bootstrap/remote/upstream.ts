/** What the proxy does alike for both versions of HTTP. */
import { isIP, type Socket } from "node:net";
import { STATUS_BY_CODE, systemCodeOf } from "../../model/errors.ts";
import { PatientSocket } from "../../model/patient-socket.ts";
import { REFUSED_HEADER } from "../../model/services-protocol.ts";
import { ServiceError } from "../env/ask.ts";
import { type Destination, destinationOf, type FindAccess } from "./access.ts";

/** A firewall drops what it does not let through, and says nothing. */
const CONNECT_MS = 10_000;

/** Under the time for which servers and load balancers keep an idle connection. */
export const IDLE_MS = 4000;

const DOT_SEGMENT = /^[^?]*[/\\](?:\.|%2e){2}(?:[/\\?]|$)/i;

export interface Relay {
  /** Serves a connection of the app's. */
  take(socket: Socket): void;
  close(): void;
}

export interface OwnAnswer {
  status: number;
  headers: Record<string, string>;
  body: string | Uint8Array;
  /** Sent only over HTTP/2. */
  trailers?: Record<string, string>;
}

/** Answers a request in the services' place, or gives nothing to have it passed on. */
export type OwnRoutes = (
  method: string,
  path: string,
  body: AsyncIterable<Buffer>,
) => Promise<OwnAnswer> | undefined;

/** The token goes to nothing else that the listener's host may serve. */
export async function checkedDestination(find: FindAccess, path = ""): Promise<Destination> {
  if (path.startsWith("/") && !DOT_SEGMENT.test(path)) return destinationOf(find, path);
  throw new ServiceError("VALIDATION_ERROR", 'A path must start with "/", and have no ".." in it');
}

export function dial({ protocol, hostname, port }: URL, alpn: "http/1.1" | "h2"): Socket {
  const host = hostname.replace(/^\[|\]$/g, "");
  const isSecure = protocol === "https:";
  const socket = isSecure
    ? process.getBuiltinModule("node:tls").connect({
        host,
        port: Number(port || 443),
        ALPNProtocols: [alpn],
        ...(isIP(host) === 0 && { servername: host }),
      })
    : new PatientSocket().connect(Number(port || 80), host);
  const late = setTimeout(() => socket.destroy(new Error("no connection was made")), CONNECT_MS);
  for (const event of [isSecure ? "secureConnect" : "connect", "close"])
    socket.once(event, () => clearTimeout(late));
  return socket.setNoDelay();
}

export interface Refusal {
  status: number;
  headers: Record<string, string>;
  message: string;
  body: string;
}

/** In the form that the services give their own. */
export function refusalOf(error: unknown): Refusal {
  const cause = error instanceof Error ? (error.cause ?? error) : error;
  const { code, message, retryable } =
    error instanceof ServiceError
      ? error
      : new ServiceError(
          "UNAVAILABLE",
          `The services were not reached: ${systemCodeOf(cause) ?? cause}`,
          false,
        );
  return {
    status: Reflect.get(STATUS_BY_CODE, code) ?? STATUS_BY_CODE.UNAVAILABLE,
    headers: { "content-type": "application/json", [REFUSED_HEADER]: code },
    message,
    body: JSON.stringify({ errorCode: `ERR_${code}`, message, retryable }),
  };
}
