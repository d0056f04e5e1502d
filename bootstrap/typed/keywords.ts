/** What the code that ajv generates needs when it runs. */
import equalModule from "ajv/dist/runtime/equal.js";
import lengthModule from "ajv/dist/runtime/ucs2length.js";

export { fullFormats } from "ajv-formats/dist/formats.js";
export const equal = equalModule.default;
export const ucs2length = lengthModule.default;
