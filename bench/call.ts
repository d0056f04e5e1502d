import { get } from "node:http";

/** On a connection of its own. Resolves at the response's end, with the milliseconds at which its first byte came. */
export function call(url: string): Promise<number> {
  return new Promise((resolve, reject) => {
    get(url, { agent: false }, (response) => {
      const firstByteAt = performance.now();
      if (response.statusCode === 200) response.resume().on("end", () => resolve(firstByteAt));
      else reject(new Error(`${url} answered ${response.statusCode}`));
    }).on("error", reject);
  });
}
