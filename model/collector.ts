import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

type Collect = (options: { type: "minor" | "major"; flavor?: "last-resort" }) => void;

let collect: Collect | undefined;

/** The flag is set only at first need, since V8 then refuses the code that it has cached for modules yet to load. */
export const collectGarbage: Collect = (options) => {
  if (!collect) setFlagsFromString("--expose-gc");
  collect ??= runInNewContext("gc");
  collect?.(options);
};
