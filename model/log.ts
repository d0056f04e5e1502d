import { z } from "zod";
import { Environment } from "./names.ts";

export const LogLevel = z.enum(["debug", "info", "warn", "error"]);
export type LogLevel = z.infer<typeof LogLevel>;

/** One line that a function wrote, or that the platform wrote about it. */
export interface LogEntry {
  level: LogLevel;
  message: string;
  invocationId?: string | undefined;
}

export const LogLine = z.object({
  id: z.int().describe("Grows with each line; pass it as `after` to read on"),
  time: z.string(),
  environment: Environment,
  function: z.string(),
  version: z.string(),
  invocation_id: z.string().nullable(),
  level: LogLevel,
  message: z.string(),
});
export type LogLine = z.infer<typeof LogLine>;

/** The server's own log. */
export interface Logger {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}
