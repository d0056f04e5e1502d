import { typed } from "loams-functions/sdk";
import * as z from "zod";

const input = z.object({
  id: z.string().regex(/^[\w-]{1,64}$/),
  add: z.string().min(1).max(2000).optional(),
});

export default typed({ input }, async (ctx, { id, add }) => {
  await ctx.functions.call("read_ticket", { id });
  // Execution ids sort by time.
  if (add) await ctx.storage.set(`${id}:${ctx.execution.id}`, add);
  return { notes: (await ctx.storage.list<string>(`${id}:*`)).map(({ value }) => value) };
});
