import type { Notice } from "../../model/instance-protocol.ts";
import type { LogRecord } from "../../model/lambda-protocol.ts";
import type { Answer } from "./answer.ts";

const MOST_WAITING = 100;
const { stringify } = JSON;

/** Takes the function's console lines to CloudWatch, and with the current answer to `loams logs`. */
export class Journal {
  readonly #redact: (text: string) => string;
  #answer: Answer | undefined;
  /** Lines logged with no event in hand, as when the code loads. */
  #waiting: LogRecord[] = [];
  #invocationId: string | null = null;
  #lines = 0;

  constructor(redact: (text: string) => string) {
    this.#redact = redact;
  }

  add(notice: Notice): void {
    if (notice[0] !== "log") return;
    const [, invocationId, level, text] = notice;
    const message = this.#redact(text);
    // An environment has one call at a time, so a line that names none is that call's.
    const record = { level, message, invocationId: invocationId ?? this.#invocationId, line: this.#lines++ };
    // As JSON a message stays on its line, so it can't pass for one of Lambda's.
    process.stdout.write(`${stringify(record)}\n`);
    if (this.#answer) this.#answer.log(record);
    else if (this.#waiting.length < MOST_WAITING) this.#waiting.push(record);
  }

  open(answer: Answer, invocationId: string | null): void {
    this.#invocationId = invocationId;
    this.#answer = answer;
    for (const record of this.#waiting.splice(0)) answer.log(record);
  }

  /** Resolves when all is printed, since Lambda would freeze what still waits for the pipe. */
  async close(): Promise<void> {
    if (this.#lines > 0) await new Promise((resolve) => process.stdout.write("", resolve));
    this.#answer = undefined;
    this.#invocationId = null;
    this.#lines = 0;
  }
}
