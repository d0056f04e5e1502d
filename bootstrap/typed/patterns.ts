import { linearPattern } from "../../model/typed/patterns.ts";

/** Takes the place of `new RegExp` in the code that ajv generates. */
export function patternOf(source: string, flags: string): { test(text: string): boolean } {
  return linearPattern(source) ?? new RegExp(source, flags);
}
