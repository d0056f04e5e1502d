import { env } from "cloudflare:workers";
import type { APIRoute } from "astro";

export const GET: APIRoute = async ({ request }) =>
  Response.json({ guest: await env.GUESTS.get("latest"), protocol: request.cf?.httpProtocol });
