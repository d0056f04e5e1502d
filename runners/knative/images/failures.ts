import { RunnerError } from "../../runner.ts";

/** Its message holds nothing that a registry, a file of credentials or a helper said, but for an error's code. */
export class RegistryError extends Error {
  /** Set if another try may work: how long to wait for it. */
  readonly retryAfterMs: number | undefined;

  constructor(message: string, retryAfterMs?: number) {
    super(message);
    this.retryAfterMs = retryAfterMs;
  }
}

export function unsupported(message: string): RunnerError {
  return new RunnerError("Unsupported", message, { started: false });
}
