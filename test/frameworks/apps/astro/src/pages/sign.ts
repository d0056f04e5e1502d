import { env } from "cloudflare:workers";
import type { APIRoute } from "astro";

export const POST: APIRoute = async ({ request, cookies, redirect }) => {
  const guest = String((await request.formData()).get("guest"));
  await env.GUESTS.put("latest", guest);
  cookies.set("guest", guest, { path: "/", httpOnly: true });
  cookies.set("signed", "yes", { path: "/", expires: new Date("2100-01-01") });
  return redirect("/", 303);
};
