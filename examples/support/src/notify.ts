import type { Context } from "loams-functions/sdk";

export default async (ctx: Context, { text }: { text: string }) => {
  if (await ctx.cache.get(text)) return { sent: false };
  await ctx.cache.set(text, true, { ttlSeconds: 600 });
  ctx.logger.info(text, { tenant: ctx.tenant });
  if (!ctx.env.CHAT_URL) return { sent: false };
  const { ok } = await ctx.http.fetch(String(ctx.env.CHAT_URL), {
    method: "POST",
    headers: { authorization: `Bearer ${await ctx.secrets.get("CHAT_TOKEN")}` },
    body: JSON.stringify({ text }),
  });
  return { sent: ok };
};
