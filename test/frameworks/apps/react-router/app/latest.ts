import { env } from "cloudflare:workers";
import type { Route } from "./+types/latest";

export async function loader({ request }: Route.LoaderArgs) {
  return Response.json({ guest: await env.GUESTS.get("latest"), protocol: request.cf?.httpProtocol });
}
