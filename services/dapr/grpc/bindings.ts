import { parseAs } from "../../../model/problems.ts";
import type { Bindings } from "../../bindings/bindings.ts";
import { BindingFailure, BindingOperation, METADATA_PREFIX } from "../../bindings/protocol.ts";
import { addToHead, type Method, unary } from "./call.ts";
import { Dapr } from "./generated/dapr_pb.ts";
import { metadataIn } from "./translation.ts";

export function bindingMethod(bindings: Bindings): Method {
  return unary(Dapr.method.invokeBinding, async ({ name, operation, data, metadata }, call) => {
    const request = { data, metadata, operation: parseAs(BindingOperation, operation, "The operation") };
    try {
      return await bindings.invoke(call.caller, name, request);
    } catch (error) {
      // A failure has no message to carry the answer's metadata.
      const told = error instanceof BindingFailure ? Object.entries(error.metadata) : [];
      addToHead(call, metadataIn(told.flatMap(([key, value]) => [METADATA_PREFIX + key, value])));
      throw error;
    }
  });
}
