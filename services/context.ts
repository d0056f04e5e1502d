/** What each route of the services is given. */
import type { Http2Bindings, HttpBindings } from "@hono/node-server";
import type { Context, Hono, MiddlewareHandler } from "hono";
import type { Hold } from "../model/body.ts";
import type { Caller } from "./identity/caller.ts";

export interface ServicesEnv {
  Bindings: (HttpBindings | Http2Bindings) & {
    /** Rejects unless the connection or the request has a good credential. */
    identify(): Caller | Promise<Caller>;
    /** Counts the connection as the org's, or throws. Whoever has accepted a credential calls it. A door has none. */
    claim?(org: string): void;
    /** Whether another member of the cluster has passed it on. */
    isRelayed?: boolean;
  };
  Variables: {
    caller: Caller;
    /** The label of the call in metrics. */
    api: string | undefined;
    /** The status to count the call under, if the route has written its own response. */
    status: number | undefined;
    /** The whole request body. It is refused past `mostBytes`, or when the org holds too many. */
    body(mostBytes: number): Promise<Buffer>;
    /** For any other body that the call reads whole. */
    hold: Hold;
  };
}

export type ServiceRoutes = Hono<ServicesEnv>;
export type ServiceContext = Context<ServicesEnv>;

export function countedAs(api: string): MiddlewareHandler<ServicesEnv> {
  return (c, next) => {
    c.set("api", api);
    return next();
  };
}
