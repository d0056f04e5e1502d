/** The request that a Worker sees: with `cf`, and without the platform's own headers. */
import { BOUND_HEADER, CONNECTION_HEADER } from "../../model/workers/protocol.ts";

/** Cloudflare's visitor location headers, which get here only from a proxy that the server trusts. */
const LOCATION = Object.entries({
  country: "cf-ipcountry",
  city: "cf-ipcity",
  continent: "cf-ipcontinent",
  latitude: "cf-iplatitude",
  longitude: "cf-iplongitude",
  region: "cf-region",
  regionCode: "cf-region-code",
  metroCode: "cf-metro-code",
  postalCode: "cf-postal-code",
  timezone: "cf-timezone",
});

/** What Cloudflare always gives, with the values that stand for unknown. No place is made up. */
const UNKNOWN = {
  country: "XX",
  timezone: "UTC",
  colo: "XXX",
  asn: 0,
  asOrganization: "",
  httpProtocol: "HTTP/1.1",
  tlsVersion: "",
  tlsCipher: "",
  requestPriority: "",
  edgeRequestKeepAliveStatus: 1,
  verifiedBotCategory: "",
};

export function forWorker(request: Request): Request {
  const { headers } = request;
  const cf: Record<string, unknown> = {
    ...UNKNOWN,
    ...JSON.parse(headers.get(CONNECTION_HEADER) ?? "{}"),
    clientAcceptEncoding: headers.get("accept-encoding") ?? "",
    tlsClientAuth: { certPresented: "0", certVerified: "NONE", certRevoked: "0" },
  };
  for (const [key, header] of LOCATION) {
    const value = headers.get(header);
    if (value !== null) cf[key] = value;
  }
  // As on Cloudflare, a redirect that answers the request when it is passed on is the Worker's to handle.
  const init = { cf, redirect: "manual" } as const;
  const copy = new Request(request, init);
  for (const name of [BOUND_HEADER, CONNECTION_HEADER]) copy.headers.delete(name);
  return "cf" in copy ? copy : Object.assign(copy, { cf });
}
