import { LoamsError } from "./errors.ts";
import { SANDBOX_TOKEN_PREFIX } from "./services-protocol.ts";

/** For the public and admin listeners: a token that has strayed must open nothing, and reach no other function. */
export function refuseSandboxToken(header: string | string[] | undefined): void {
  if (!header?.includes(SANDBOX_TOKEN_PREFIX)) return;
  throw new LoamsError("UNAUTHENTICATED", "A sandbox token is good only on the services listener");
}
