/**
 * A Worker's Durable Objects and entrypoints must be exports of the main module. Any other function may export what
 * workerd would refuse there, such as a string.
 */
// biome-ignore-all assist/source/organizeImports: the runtime must be in place before user code loads.
export { default } from "./entry.ts";
export * from "loams:app";
