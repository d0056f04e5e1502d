/** What the code that ajv generates needs when it runs. */
import lengthModule from "ajv/dist/runtime/ucs2length.js";

export { fullFormats } from "ajv-formats/dist/formats.js";
export const ucs2length = lengthModule.default;

/** Of JSON values. ajv's own would call a property that is named `valueOf` or `toString`. */
export function equal(a: unknown, b: unknown): boolean {
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return a === b;
  const keys = Object.keys(a);
  return (
    Array.isArray(a) === Array.isArray(b) &&
    keys.length === Object.keys(b).length &&
    keys.every((key) => Object.hasOwn(b, key) && equal(Reflect.get(a, key), Reflect.get(b, key)))
  );
}
