export * from "cloudflare:workers";
export { adapt, asServiceWorker, waitUntil } from "./adapter.ts";
