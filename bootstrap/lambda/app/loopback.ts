import { type IncomingMessage, request } from "node:http";
import type { Server } from "node:net";
import { systemCodeOf } from "../../../model/errors.ts";
import { forwardable } from "../../../model/headers.ts";
import { LIMITS } from "../../../model/limits.ts";
import { PatientSocket } from "../../../model/patient-socket.ts";
import { spoil } from "../spoiled.ts";
import type { CallApp } from "./request.ts";

/** Calls an app that listens. Each call has its own connection, since one that was frozen could time out as it thaws. */
export function throughLoopback(server: Server, port: number): CallApp {
  const address: string = Reflect.get(Object(server.address()), "address");
  const host = address === "::" || address === "0.0.0.0" ? "127.0.0.1" : address;

  return async ({ method, target, headers, body }, answer) => {
    const outgoing = request({
      createConnection: () => new PatientSocket().setNoDelay().connect(port, host),
      method,
      path: target,
      headers: [...headers, "connection", "keep-alive"],
      maxHeaderSize: LIMITS.headerBytes,
    });
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        const closed = (): void => reject(new Error("The app closed the connection with no response"));
        outgoing.on("response", resolve).on("error", reject).on("close", closed).end(body);
      });
      answer.head(response.statusCode ?? 0, response.statusMessage ?? "", forwardable(response.rawHeaders));
      for await (const chunk of response) {
        await answer.data(chunk);
        if (!answer.isOpen) return;
      }
      answer.send({ type: "end" });
    } catch (error) {
      // An app that has stopped listening would fail every call from here on.
      if (systemCodeOf(error) === "ECONNREFUSED") spoil();
      throw error;
    } finally {
      outgoing.destroy();
    }
  };
}
