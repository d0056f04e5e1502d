/** The least that a Node proxy can do: `node:http` in, and undici's `dispatch` out to the unix socket that is named. */
import { createServer } from "node:http";
import { Pool } from "undici";
import { linesOf } from "../model/headers.ts";

const pool = new Pool("http://localhost", { socketPath: process.argv[2] ?? "" });

const server = createServer(({ method = "GET", url: path = "/", rawHeaders: headers }, response) =>
  pool.dispatch(
    { method, path, headers },
    {
      onRequestStart() {},
      onResponseStart: (controller, status) => response.writeHead(status, linesOf(controller.rawHeaders)),
      onResponseData: (_controller, chunk) => response.write(chunk),
      onResponseEnd: () => response.end(),
      onResponseError: () => response.destroy(),
    },
  ),
);
server.listen(0, "127.0.0.1", () => console.log(JSON.stringify(server.address())));
