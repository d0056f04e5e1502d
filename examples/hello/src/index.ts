import { Hono } from "hono";

const app = new Hono<{ Bindings: { GREETING: string } }>();

app.get("/:name?", (c) => c.json({ message: `${c.env.GREETING}, ${c.req.param("name") ?? "world"}` }));

export default app;
