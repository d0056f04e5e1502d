import { Readable } from "node:stream";
import express from "express";

const CHUNK = Buffer.alloc(1 << 16);

express()
  .get("/users/:id", ({ params }, response) => response.json({ id: params.id, name: "Ada" }))
  .get("/bytes/:count", ({ params }, response) =>
    Readable.from(Array(params.count / CHUNK.length).fill(CHUNK)).pipe(response),
  )
  .post("/bytes", async (request, response) => {
    let count = 0;
    for await (const chunk of request) count += chunk.length;
    response.json(count);
  })
  .listen(process.env.PORT, "127.0.0.1", function () {
    console.log(this.address().port);
  });
