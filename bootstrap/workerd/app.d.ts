/** The function's own bundle, which lies beside the bootstrap when it runs. */
declare module "loams:app" {
  const handler: unknown;
  export default handler;
}

declare module "cloudflare:workers" {
  export const env: { LOAMS: { fetch: typeof fetch }; [name: string]: unknown };
  export function waitUntil(work: unknown): void;
}
