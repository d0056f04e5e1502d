/** Connections that the server makes for an org, to where its deployment says. The org's egress policy holds for them. */
import { request } from "undici";
import { readWhole } from "../model/body.ts";
import { type Destination, destinationOf, mayBePrivate } from "../model/host-rules.ts";
import { MIB } from "../model/limits.ts";
import type { DoorOptions } from "./door.ts";
import { upstreams, type Way } from "./upstreams.ts";

/** Throws unless the policy has the destination. */
export function wayTo(
  { policyOf, resolverOf, sockets }: DoorOptions,
  org: string,
  destination: Destination,
): Way {
  return {
    mayBePrivate: mayBePrivate([`${destination.host}:${destination.port}`], policyOf(org), destination),
    resolve: resolverOf(org),
    sockets: { take: () => sockets.take(org), give: () => sockets.give(org) },
  };
}

/** A small document. No redirect is followed. */
export async function download(
  egress: DoorOptions,
  org: string,
  url: URL,
  signal: AbortSignal,
): Promise<string> {
  const dispatcher = upstreams(wayTo(egress, org, destinationOf(url)));
  try {
    const { statusCode, body } = await request(url, {
      dispatcher,
      signal,
      headers: { accept: "application/json" },
    });
    body.on("error", () => {});
    if (statusCode !== 200) throw new Error(`it answered ${statusCode}`);
    return (await readWhole(body, MIB, () => true, "Its answer")).toString();
  } finally {
    await dispatcher.destroy();
  }
}
