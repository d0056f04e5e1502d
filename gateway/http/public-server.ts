import type { SecureContextOptions } from "node:tls";
import { DualServer } from "./dual-server.ts";
import { http1Server } from "./http1.ts";
import { http2Server } from "./http2.ts";
import type { OnRequest } from "./visitor.ts";

export function publicServer(onRequest: OnRequest, certificate?: SecureContextOptions): DualServer {
  const isClosing = (): boolean => !server.listening;
  const server: DualServer = new DualServer(
    http1Server(onRequest, isClosing),
    http2Server(onRequest),
    certificate,
  );
  return server;
}
