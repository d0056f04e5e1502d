import { z } from "zod";
import { DaprError } from "../dapr/errors.ts";

/** Dapr's HTTP API carries metadata in headers and query parameters that start with this. */
export const METADATA_PREFIX = "metadata.";

export const BindingOperation = z.string().min(1).max(128);

export interface BindingRequest {
  operation: string;
  data: Uint8Array;
  metadata: Record<string, string>;
}

export type BindingResult = Omit<BindingRequest, "operation">;

/** The other side answered with an error. As in Dapr, the caller still gets the answer's metadata. */
export class BindingFailure extends DaprError {
  override readonly started = true;
  readonly metadata: Record<string, string>;

  constructor(message: string, metadata: Record<string, string>) {
    super("UPSTREAM_ERROR", "ERR_INVOKE_OUTPUT_BINDING", message);
    this.metadata = metadata;
  }
}
