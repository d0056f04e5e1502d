import type { ErrorObject } from "ajv";

/** One of ajv's errors as `field: cause`. It never quotes the value. */
export function problemOf({ instancePath, keyword, params, message = "is not valid" }: ErrorObject): string {
  const stranger = params.additionalProperty ?? params.unevaluatedProperty;
  const path = instancePath.split("/").map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  const steps = [...path.slice(1), params.missingProperty ?? stranger ?? []].flat();
  let cause = message;
  if (params.missingProperty !== undefined) cause = "is required";
  if (stranger !== undefined) cause = "is not a known field";
  if (keyword === "enum") cause = `must be one of ${JSON.stringify(params.allowedValues)}`;
  return steps.length > 0 ? `${steps.join(".")}: ${cause}` : cause;
}
