export * from "./adapter.ts";
export * from "./node-module.ts";
