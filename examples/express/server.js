// An ordinary Express app. It also runs with `node server.js`.
import express from "express";
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on("error", (error) => console.error("An idle connection broke:", error.message));

const prepared = pool
  .query("create table if not exists notes (id serial primary key, text text not null)")
  .catch((error) => console.error("/notes needs PostgreSQL at DATABASE_URL:", error.message));

const app = express();

app.get("/", (_request, response) => response.json({ hello: "from Express" }));

app.get("/notes", async (_request, response) => {
  await prepared;
  response.json((await pool.query("select id, text from notes order by id")).rows);
});

app.post("/notes", express.json(), async (request, response) => {
  const text = request.body?.text;
  if (typeof text !== "string") return response.status(400).json({ error: 'Send {"text": "…"}' });
  await prepared;
  const { rows } = await pool.query("insert into notes (text) values ($1) returning id, text", [text]);
  return response.status(201).json(rows[0]);
});

app.listen(process.env.PORT ?? 3000);
