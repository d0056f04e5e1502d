/** How a call is put to Knative's ingress. */
import { systemCodeOf } from "../../model/errors.ts";
import { type HeaderLines, pairsOf } from "../../model/headers.ts";
import { unbracketed } from "../../model/host-rules.ts";
import { RunnerError } from "../runner.ts";
import { type Address, dial } from "../wire/sockets.ts";
import type { ServiceKey } from "./services.ts";
import type { ClusterSettings } from "./settings.ts";

/** With these a client could choose another revision, pass for a probe, or have Envoy send its call twice. */
const STEERING = /^(?:k-|knative-|x-envoy-)/i;

/** Knative's proxy in the pod answers these agents by itself. */
const PROBER = /^(?:kube-probe\/|Knative-)/;

/** A cluster-local route answers to this name, and its certificate has it, whatever the cluster's domain. */
export function hostOf({ name, namespace }: ServiceKey): string {
  return `${name}.${namespace}.svc`;
}

/** Knative issues a certificate for each Service, and its ingress picks one by the name that is asked for. */
export function addressFor(host: string, settings: ClusterSettings, ca: Buffer | undefined): Address {
  const tls = { ca, servername: settings.ingress_server_name ?? host, rejectUnauthorized: true };
  return { ...placeOf(settings), ...(isSecure(settings) && { tls }) };
}

/** Only connects, since a certificate may be for a Service that does not exist yet. */
export async function reachIngress(settings: ClusterSettings): Promise<void> {
  const socket = await dial(placeOf(settings), "http/1.1").catch((error) => {
    const cause = `Knative's ingress could not be reached (${systemCodeOf(error) ?? "no answer"})`;
    throw new RunnerError("NotProvisioned", `${cause}; the operator checks knative.ingress`, {
      started: false,
    });
  });
  socket.destroy();
}

function placeOf(settings: ClusterSettings): { host: string; port: number } {
  const { hostname, port } = new URL(settings.ingress);
  return { host: unbracketed(hostname), port: Number(port) || (isSecure(settings) ? 443 : 80) };
}

function isSecure({ ingress }: ClusterSettings): boolean {
  return new URL(ingress).protocol === "https:";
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
