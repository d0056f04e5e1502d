import type { Socket, SocketConnectOpts } from "node:net";
import { PatientSocket } from "../../model/patient-socket.ts";

/** Passes a connection on to a server. When the server has ended it, it is over, though an upload may still be on its way. */
export function joinTo(client: Socket, address: SocketConnectOpts): void {
  const server = new PatientSocket().setNoDelay().connect(address);
  const finish = (): void => {
    server.destroy();
    client.destroySoon();
  };
  server.on("error", finish).once("end", finish);
  client.on("error", () => {}).once("close", () => server.destroy());
  client.pipe(server).pipe(client);
}

export function joinPort(node: Socket, port: number, host: string): void {
  joinTo(node, { port, host });
}
