import { consume } from "../../meter-sock/consumer.ts";
import { Journal } from "../../meter-sock/journal.ts";
import { messageOf } from "../../model/errors.ts";
import { stopRequests } from "../signals.ts";
import { progress } from "../terminal.ts";

export async function tail({ socket, out }: { socket: string; out?: string }): Promise<void> {
  const { stopped } = stopRequests();
  const { journal, close } =
    out === undefined ? { journal: new Journal(toStdout), close() {} } : await Journal.onFile(out);
  // After a failed write nothing more can be stored. The server keeps the records for the next consumer.
  const broken = Promise.withResolvers<never>();
  const stop = await consume({
    socketPath: socket,
    store: (report) =>
      journal.store(report).catch((error) => {
        broken.reject(error);
        throw error;
      }),
    onError: (error) => progress(`A connection was dropped: ${messageOf(error)}`),
  });
  progress(`Listening on ${socket}`);
  await Promise.race([stopped, broken.promise]).finally(() => stop().then(close));
}

function toStdout(text: string): Promise<void> {
  return new Promise((resolve, reject) =>
    process.stdout.write(text, (error) => (error ? reject(error) : resolve())),
  );
}
