import type { Context } from "loams-functions/sdk";
import { tickets } from "./tickets.ts";

export default async (ctx: Context, { days }: { days: number }) => {
  const before = new Date(Date.now() - days * 86_400_000).toISOString();
  const { records } = await tickets(ctx).query({ where: { status: "open", $updatedAt: { lt: before } } });
  for (const { id, revision } of records) {
    ctx.signal.throwIfAborted();
    await ctx.functions.call("close_ticket", { id, revision, resolution: `No news for ${days} days` });
  }
  return { closed: records.length };
};
