/** The Cache API, holding nothing. A cache may drop any entry at any time, so code that uses one still works. */

const empty = {
  match: async (): Promise<undefined> => undefined,
  delete: async (): Promise<boolean> => false,
  /** It refuses what workerd refuses, and reads the body, of which a clone would otherwise pile up. */
  async put(key: Request | URL | string, response: Response): Promise<void> {
    if (key instanceof Request && key.method !== "GET")
      throw new TypeError("Only the response to a GET can be cached");
    if (response.status === 206) throw new TypeError("A partial response (206) can't be cached");
    if (response.headers.get("vary")?.includes("*"))
      throw new TypeError('A response with "Vary: *" can\'t be cached');
    await response.body?.pipeTo(new WritableStream());
  },
};

export const emptyCaches = { default: empty, open: async (): Promise<typeof empty> => empty };
