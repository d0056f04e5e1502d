import { env } from "cloudflare:workers";

export async function GET({ request }) {
  return Response.json({ guest: await env.GUESTS.get("latest"), protocol: request.cf?.httpProtocol });
}
