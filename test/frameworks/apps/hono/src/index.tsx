import { Hono } from "hono";
import { getCookie, setCookie } from "hono/cookie";

const app = new Hono<{ Bindings: { GREETING: string; GUESTS: KVNamespace } }>();

app.get("/", (c) =>
  c.html(
    <html lang="en">
      <head>
        <title>Guest book</title>
        <link rel="stylesheet" href="/site.css" />
      </head>
      <body>
        <h1>{c.env.GREETING}</h1>
        <p>{`You are ${getCookie(c, "guest") ?? "a stranger"}`}</p>
        <form method="post" action="/sign">
          <input name="guest" />
          <button type="submit">Sign</button>
        </form>
      </body>
    </html>,
  ),
);

app.get("/api/latest", async (c) =>
  c.json({ guest: await c.env.GUESTS.get("latest"), protocol: c.req.raw.cf?.httpProtocol }),
);

app.post("/sign", async (c) => {
  const guest = String((await c.req.formData()).get("guest"));
  await c.env.GUESTS.put("latest", guest);
  setCookie(c, "guest", guest, { httpOnly: true });
  setCookie(c, "signed", "yes", { maxAge: 3600 });
  return c.redirect("/", 303);
});

export default app;
