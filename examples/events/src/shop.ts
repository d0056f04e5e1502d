import type { Env } from "loams-functions/sdk";

const USAGE = `Place an order:  curl -d '{"id": "o-1", "cents": 1250}' URL/orders
See the totals:  curl URL/totals
`;

export default {
  async fetch(request: Request, env: Env): Promise<Response> {
    const { pathname } = new URL(request.url);
    if (pathname === "/totals") return env.LOAMS.call("ledger", "/totals");
    if (pathname !== "/orders" || request.method !== "POST") return new Response(USAGE);

    const { id, cents } = Object(await request.json().catch(() => null));
    if (typeof id !== "string" || !/^[\w-]{1,64}$/.test(id) || !Number.isSafeInteger(cents))
      return new Response(USAGE, { status: 400 });
    // With the order's id as the event's, a client that sends an order twice makes one event.
    await env.LOAMS.publish("orders", { cents }, { id, type: "order.placed" });
    return Response.json({ id }, { status: 202 });
  },
};
