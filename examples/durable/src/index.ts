import { Hono } from "hono";
import type { AgentEnv, Draft } from "./workflows.ts";

const USAGE = `POST /tickets/1 with a question starts an agent.
GET  /tickets/1 shows its draft, and later its result.
POST /tickets/1/approve or /tickets/1/decline lets it go on.
`;

const app = new Hono<{ Bindings: AgentEnv }>();

app.get("/", (c) => c.text(USAGE));

// Posting a ticket twice starts one run.
app.post("/tickets/:id", async (c) => {
  return c.json(await c.env.LOAMS.durable.start("answerTicket", c.req.param("id"), await c.req.text()), 202);
});

app.get("/tickets/:id", async (c) => {
  const { durable, state } = c.env.LOAMS;
  const draft = await state.get<Draft>(c.req.param("id"));
  return c.json({ ...(await durable.get(c.req.param("id"))), draft: draft?.text });
});

// A real one would first check who is asking.
app.post("/tickets/:id/:verdict{approve|decline}", async (c) => {
  const draft = await c.env.LOAMS.state.get<Draft>(c.req.param("id"));
  if (!draft) return c.text("There is no draft yet\n", 404);
  await c.env.LOAMS.durable.resolve(draft.approval, c.req.param("verdict") === "approve");
  return c.body(null, 204);
});

app.onError((error, c) => {
  const { code } = Object(error);
  if (code === "VALIDATION_ERROR") return c.text(`${error.message}\n`, 400);
  if (code === "NOT_FOUND") return c.text(`${error.message}\n`, 404);
  if (code === "CONFLICT") return c.text(`${error.message}\n`, 409);
  throw error;
});

export default app;
