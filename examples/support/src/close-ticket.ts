import { FunctionError, typed } from "loams-functions/sdk";
import * as z from "zod";
import { findTicket, shown, tickets } from "./tickets.ts";

const input = z.object({
  id: z.string().min(1).max(64),
  resolution: z.string().max(2000).default("Solved"),
  revision: z.int().min(1).optional().describe("Closes it only if nobody has changed it since you read it"),
});

export default typed({ input }, async (ctx, { id, resolution, revision }) => {
  await findTicket(ctx, id);
  const closed = await tickets(ctx)
    .update(id, { status: "closed", resolution }, { revision })
    .catch((error) => {
      throw error.code === "CONFLICT"
        ? new FunctionError("CONFLICT", "It has changed; read it again")
        : error;
    });
  await ctx.audit.write("ticket.closed", { id, resolution });
  return shown(closed);
});
