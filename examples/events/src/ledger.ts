import type { Env } from "loams-functions/sdk";

interface Totals {
  orders: number;
  cents: number;
}

const NONE: Totals = { orders: 0, cents: 0 };

export default {
  async fetch(request: Request, env: Env): Promise<Response> {
    const { state } = env.LOAMS;
    const { value: totals = NONE, etag } = await state.getWithEtag<Totals>("totals");
    if (new URL(request.url).pathname === "/totals") return Response.json(totals);

    const { source, id, data } = Object(await request.json());
    if (!Number.isSafeInteger(data?.cents)) return Response.json({ status: "DROP" });
    // An event may come more than once, so the totals and the mark that it was counted are written together.
    const mark = `counted:${JSON.stringify([source, id])}`;
    if (await state.get(mark)) return Response.json({ status: "SUCCESS" });
    // If this throws, the event is tried again.
    await state.transact([
      { set: mark, value: true, etag: null },
      { set: "totals", value: { orders: totals.orders + 1, cents: totals.cents + data.cents }, etag },
    ]);
    console.log(`Counted order ${id}`);
    return Response.json({ status: "SUCCESS" });
  },
};
