import { type Invocation, type ResponseSink, RunnerError, type RunnerErrorKind } from "./runner.ts";

/** A call that a runner turns away before anything of it has begun. */
export function refused(sink: ResponseSink, kind: RunnerErrorKind, message: string): Invocation {
  sink.fail(new RunnerError(kind, message, { started: false }));
  return { resume() {}, cancel() {}, settled: Promise.resolve({ started: false }) };
}
