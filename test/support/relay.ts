import { connect } from "node:net";
import { pipeline } from "node:stream";

/** Joins each connection that the server accepts to a port of 127.0.0.1. */
export function relay(server, port) {
  server.allowHalfOpen = true;
  return server.on("connection", (near) => {
    const far = connect({ host: "127.0.0.1", port, allowHalfOpen: true, noDelay: true });
    pipeline(near.setNoDelay(), far, near, () => {});
  });
}
