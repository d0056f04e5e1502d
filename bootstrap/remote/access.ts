import { ServiceError } from "../env/ask.ts";

/** Where the services listener is, and the sandbox token for it. The URL may have a path. */
export interface Access {
  url: string;
  token: string;
}

/** It is asked for each request, since tokens are renewed. It gives nothing if the server has no URL. */
export type FindAccess = () => Access | undefined | Promise<Access | undefined>;

/** Where a request for a path of the services goes. */
export interface Destination {
  origin: URL;
  path: string;
  token: string;
}

export async function destinationOf(find: FindAccess, path: string): Promise<Destination> {
  const access = await find();
  if (!access)
    throw new ServiceError(
      "CONFIGURATION_ERROR",
      "This runner can't reach the services, since the server has no services_url; ask its operator to set one",
    );
  const url = new URL(access.url);
  return { origin: new URL(url.origin), path: url.pathname.replace(/\/+$/, "") + path, token: access.token };
}
