import type { Socket } from "node:net";
import { PatientSocket } from "../../model/patient-socket.ts";

/** Passes a connection on to an app's port. When the app has ended it, it is over, though an upload may still be on its way. */
export function joinPort(node: Socket, port: number, host: string): void {
  const app = new PatientSocket().setNoDelay().connect(port, host);
  const finish = (): void => {
    app.destroy();
    node.destroySoon();
  };
  app.on("error", finish).once("end", finish);
  node.on("error", () => {}).once("close", () => app.destroy());
  node.pipe(app).pipe(node);
}
