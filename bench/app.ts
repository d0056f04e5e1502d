import { Hono } from "hono";

export default new Hono().get("/users/:id", (c) =>
  c.json({ id: c.req.param("id"), name: "Ada", admin: false }),
);
