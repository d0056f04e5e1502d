import { env } from "cloudflare:workers";
import { redirect } from "@sveltejs/kit";

export function load({ cookies }) {
  return { greeting: env.GREETING, guest: cookies.get("guest") ?? "a stranger" };
}

export const actions = {
  async default({ request, cookies }) {
    const guest = String((await request.formData()).get("guest"));
    await env.GUESTS.put("latest", guest);
    cookies.set("guest", guest, { path: "/" });
    cookies.set("signed", "yes", { path: "/", expires: new Date("2100-01-01") });
    redirect(303, "/");
  },
};
