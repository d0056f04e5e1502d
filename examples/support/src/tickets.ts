import { type Context, FunctionError, type StoredRecord } from "loams-functions/sdk";

export interface Ticket {
  subject: string;
  email: string;
  priority: number;
  status: "open" | "closed";
  resolution?: string;
}

export const tickets = (ctx: Context) => ctx.collection<Ticket>("tickets");

export function shown({ id, revision, data }: StoredRecord<Ticket>) {
  return { id, revision, ...data };
}

export async function findTicket(ctx: Context, id: string): Promise<StoredRecord<Ticket>> {
  const ticket = await tickets(ctx).get(id);
  if (!ticket) throw new FunctionError("NOT_FOUND", `There is no ticket ${id}`);
  return ticket;
}
