import { getCloudflareContext } from "@opennextjs/cloudflare";

export async function GET() {
  const { env, cf } = getCloudflareContext();
  return Response.json({ guest: await env.GUESTS.get("latest"), protocol: cf?.httpProtocol });
}
