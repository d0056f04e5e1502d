import { createRequire } from "node:module";

export const { version: VERSION }: { version: string } = createRequire(import.meta.url)(
  "#package/package.json",
);
