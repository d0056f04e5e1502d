import { typed } from "loams-functions/sdk";
import * as z from "zod";
import { shown, tickets } from "./tickets.ts";

const input = z.object({
  status: z.enum(["open", "closed"]).default("open"),
  limit: z.int().min(1).max(100).default(20),
  cursor: z.string().optional().describe("From the page before"),
});

export default typed({ input }, async (ctx, { status, limit, cursor }) => {
  const where = { status };
  const page = await tickets(ctx).query({ where, orderBy: ["-priority", "$createdAt"], limit, cursor });
  return {
    tickets: page.records.map(shown),
    total: await tickets(ctx).count({ where }),
    cursor: page.cursor,
  };
});
