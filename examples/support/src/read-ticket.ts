import type { Context } from "loams-functions/sdk";
import { findTicket, shown } from "./tickets.ts";

export default async (ctx: Context, { id }: { id: string }) => shown(await findTicket(ctx, id));
