/** The listener for those who have no door. It takes a sandbox token, or else a client certificate. */

import { LoamsError } from "../model/errors.ts";
import type { FairShare } from "../model/fair-share.ts";
import { clusterServiceOf } from "../model/host-rules.ts";
import { LIMITS } from "../model/limits.ts";
import type { Logger } from "../model/log.ts";
import type { Peers } from "../model/peers.ts";
import { TOKEN_HEADER } from "../model/services-protocol.ts";
import type { ServiceRoutes } from "../services/context.ts";
import type { Caller } from "../services/identity/caller.ts";
import { ClientCertificates } from "../services/identity/client-certificates.ts";
import { unauthenticated } from "../services/identity/label.ts";
import type { Roster } from "../services/identity/roster.ts";
import type { SandboxTokens } from "../services/identity/sandbox-tokens.ts";
import { type CertificateFiles, followCertificate, readCertificate } from "./certificate.ts";
import type { Config } from "./config.ts";
import { type Listener, listen } from "./listener.ts";
import { RemoteConnections } from "./remote-connections.ts";
import { type Identify, serviceServer } from "./service-server.ts";

const LOOPBACK = /^(?:(?:.+\.)?localhost|127(?:\.\d+){3}|\[::1\])$/;

export interface ListenerParts {
  config: Config;
  sockets: FairShare;
  peers: Peers;
  logger: Logger;
}

export async function openServicesListener(
  app: ServiceRoutes,
  tokens: SandboxTokens,
  roster: Roster,
  { config, sockets, peers, logger }: ListenerParts,
): Promise<Pick<Listener, "url" | "close">> {
  const { services_url: url, services_trust_domain: trustDomain } = config;
  if (url !== undefined && isInTheClear(url))
    logger.warn(
      {},
      "services_url is plain http, so tokens and secrets cross the network unencrypted; use https",
    );
  const files = filesOf(config);
  const certificate = readCertificate(files);
  const certificates = trustDomain === undefined ? undefined : new ClientCertificates(trustDomain, roster);
  const connections = new RemoteConnections(sockets, LIMITS.strangerConnections);

  const holderOf = (token: string): Promise<Caller> =>
    tokens.callerOf(token).catch(async (error) => {
      // Its key or its project may be newer than what this member has read.
      if (peers.self === undefined) throw error;
      await peers.catchUp().catch(() => Promise.reject(error));
      return tokens.callerOf(token);
    });

  // A token comes first, since a mesh or a proxy may show a certificate of its own.
  const identify: Identify = async (request) => {
    const token = request.headers[TOKEN_HEADER];
    const caller = typeof token === "string" ? await holderOf(token) : certificates?.callerOf(request);
    if (!caller) throw unauthenticated(`Send a sandbox token in the ${TOKEN_HEADER} header`);
    return caller;
  };
  const tls = certificate && {
    ...certificate,
    requestCert: certificates !== undefined,
    rejectUnauthorized: false,
  };
  const server = serviceServer(
    app,
    { identify, claim: ({ socket }, org) => connections.charge(socket, org) },
    tls,
  );
  server.on("connection", (socket) => connections.add(socket));
  const { services_host: host, services_port: port } = config;
  const listener = await listen(server, host, port, "--services-port", certificate && "https");
  const stopFollowing = followCertificate(files, (renewed) => server.setCertificate(renewed), logger);
  return { url: listener.url, close: () => listener.close().finally(stopFollowing) };
}

function filesOf(config: Config): CertificateFiles {
  const { services_tls_cert: tls_cert, services_tls_key: tls_key, services_client_ca: client_ca } = config;
  const forClients = [client_ca, config.services_trust_domain];
  if (forClients.some(Boolean) && ![...forClients, tls_cert].every(Boolean)) {
    const settings = "services_client_ca, services_trust_domain, services_tls_cert and services_tls_key";
    throw new LoamsError("CONFIGURATION_ERROR", `Client certificates need all of ${settings}`);
  }
  return { tls_cert, tls_key, client_ca, prefix: "services_" };
}

export function isInTheClear(url: string): boolean {
  const { protocol, hostname } = new URL(url);
  return protocol === "http:" && !LOOPBACK.test(hostname) && !clusterServiceOf(hostname);
}
