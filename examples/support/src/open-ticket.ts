import { typed } from "loams-functions/sdk";
import * as z from "zod";
import { tickets } from "./tickets.ts";

const input = z.object({
  subject: z.string().min(1).max(200),
  email: z.email(),
  priority: z.int().min(1).max(5).default(2).describe("5 is the most urgent"),
});

export default typed({ input, output: z.object({ id: z.string() }) }, async (ctx, ticket) => {
  // const { rows } = await ctx.db.query<{ plan: string }>("plan_of", { email: ticket.email });
  // if (rows[0]?.plan === "gold") ticket.priority = 5;
  const { id } = await tickets(ctx).create({ ...ticket, status: "open" });
  if (ticket.priority >= 4) {
    await ctx.functions
      .call("notify", { text: `Urgent: ${ticket.subject}` })
      .catch((error) => ctx.logger.warn("Nobody was told", { id, error }));
  }
  return { id };
});
