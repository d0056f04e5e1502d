/** How a call is put to Knative's ingress. */
import { type HeaderLines, pairsOf } from "../../model/headers.ts";
import { unbracketed } from "../../model/host-rules.ts";
import type { Address } from "../wire/sockets.ts";
import type { ClusterSettings } from "./settings.ts";

/** With these a client could choose another revision, pass for a probe, or have Envoy send its call twice. */
const STEERING = /^(?:k-|knative-|x-envoy-)/i;

/** Knative's proxy in the pod answers these agents by itself. */
const PROBER = /^(?:kube-probe\/|Knative-)/;

/** Knative issues a certificate for each Service, and its ingress picks one by the name that is asked for. */
export function addressFor(host: string, settings: ClusterSettings, ca: Buffer | undefined): Address {
  const { protocol, hostname, port } = new URL(settings.ingress);
  const isSecure = protocol === "https:";
  const tls = { ca, servername: settings.ingress_server_name ?? host, rejectUnauthorized: true };
  return {
    host: unbracketed(hostname),
    port: Number(port) || (isSecure ? 443 : 80),
    ...(isSecure && { tls }),
  };
}

/** The ingress routes by `Host`. Knative's proxy in the pod puts `K-Original-Host` back in its place. */
export function headersFor(host: string, lines: HeaderLines): HeaderLines {
  const kept = pairsOf(lines).flatMap(([name, value]) => {
    if (STEERING.test(name)) return [];
    const lower = name.toLowerCase();
    if (lower === "host") return ["k-original-host", value];
    return [name, lower === "user-agent" && PROBER.test(value) ? `(via Loams) ${value}` : value];
  });
  return ["host", host, ...kept];
}
