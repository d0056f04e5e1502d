/** Who a client certificate stands for. */
import type { X509Certificate } from "node:crypto";
import { z } from "zod";
import { Environment, Name } from "../../model/names.ts";
import { functionKey } from "../../model/revision.ts";
import { unauthenticated } from "./label.ts";

/** Node quotes a name that has a comma or a quote in it, so such a name can't pass for two. */
const ALT_NAME = /(?:"(?:[^"\\]|\\.)*"|[^,])+/g;
const ID = /^URI:spiffe:\/\/([^/]+)\/tenant\/([^/]+)\/ns\/([^/]+)\/env\/([^/]+)\/fn\/([^/]+)$/;
const Named = z.object({ org: Name, project: Name, environment: Environment, function: Name });

export const TrustDomain = z
  .string()
  .max(255)
  .regex(/^[a-z0-9._-]+$/, 'must be lower-case letters, digits, ".", "-" and "_", without "spiffe://"');

/** The `functionKey` of a certificate whose chain has been verified. Throws unless it has one ID of the domain. */
export function functionKeyIn(
  { subjectAltName = "", ca }: Pick<X509Certificate, "subjectAltName" | "ca">,
  trustDomain: string,
): string {
  if (ca) throw unauthenticated("The client certificate is an authority's; send one that it has signed");
  const uris = (subjectAltName.match(ALT_NAME) ?? [])
    .map((name) => name.trimStart())
    .filter((name) => name.startsWith("URI:"));
  if (uris.length !== 1)
    throw unauthenticated(`The client certificate must have one URI name, and has ${uris.length}`);
  const [, domain, org, project, environment, fn] = ID.exec(uris[0] ?? "") ?? [];
  const named = Named.safeParse({ org, project, environment, function: fn }).data;
  if (named && domain === trustDomain) return functionKey(named);
  const form = `spiffe://${trustDomain}/tenant/ORG/ns/PROJECT/env/ENVIRONMENT/fn/FUNCTION`;
  throw unauthenticated(`The client certificate's ID must be ${form}`);
}
