import { Hono } from "hono";
import { streamSSE } from "hono/streaming";
import { ask, type ModelSettings } from "./model.ts";

const DEFAULT_QUESTION = "What does waiting cost?";

const app = new Hono<{ Bindings: ModelSettings }>();

app.get("/", async (c) => {
  const question = c.req.query("q") ?? DEFAULT_QUESTION;
  const answer = await ask(c.env, question, c.req.raw.signal);
  return c.text(`${answer}\n`);
});

// Asks each `q` in turn, and sends each answer as a server-sent event when it comes.
app.get("/stream", (c) =>
  streamSSE(c, async (stream) => {
    for (const question of c.req.queries("q") ?? [DEFAULT_QUESTION]) {
      await stream.writeSSE({ event: "thinking", data: question });
      await stream.writeSSE({ event: "answer", data: await ask(c.env, question, c.req.raw.signal) });
    }
  }),
);

export default app;
