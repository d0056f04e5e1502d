/** How pods get to the services listener. That takes both a URL and a way through their NetworkPolicy. */
import { clusterServiceOf, parseHostRule } from "../../model/host-rules.ts";
import { isLoopback } from "./resources/egress.ts";
import { rangeIn } from "./resources/ranges.ts";
import type { ClusterSettings } from "./settings.ts";

export type ServicesReach = { listener: string | undefined } & (
  | { url: string; lack?: undefined }
  | { url?: undefined; lack: string }
);

/** `serversUrl` is the `services_url` that other runners use. */
export function servicesReachOf(
  { services_url, services_listener }: Pick<ClusterSettings, "services_url" | "services_listener">,
  serversUrl: string | undefined,
): ServicesReach {
  const url = services_url ?? serversUrl;
  if (url === undefined) {
    const despite = services_listener ? ", though knative.services_listener is" : "";
    return {
      listener: services_listener,
      lack: `neither services_url nor knative.services_url is set${despite}`,
    };
  }
  const { hostname, port, protocol } = new URL(url);
  const named = `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`;
  const rule = parseHostRule(named);
  const isMatchable = rule && !isLoopback(rule) && (clusterServiceOf(hostname) ?? rangeIn(rule));
  const listener = services_listener ?? (isMatchable ? named : undefined);
  if (listener !== undefined) return { listener, url };
  const remedy =
    "knative.services_url must name a Service, or knative.services_listener what is behind that host";
  return { listener, lack: `no NetworkPolicy can open ${named}, which is in services_url, so ${remedy}` };
}
