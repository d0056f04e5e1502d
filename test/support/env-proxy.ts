import { readFileSync } from "node:fs";
import { join } from "node:path";
import { get } from "./http.ts";
import { ROOT } from "./machine.ts";

export const ENV_PROXY = readFileSync(join(ROOT, "test/fixtures/env-proxy.ts"), "utf8");

/** The `env` of a function whose source is `ENV_PROXY`: `await envAt(url).LOAMS.state.get("key")`. */
export function envAt(url) {
  return new Proxy(() => {}, {
    get: (_target, key) => envAt(`${url}/${key}`),
    async apply(_target, _this, args) {
      const response = await get(url, { method: "POST", body: JSON.stringify(args) });
      if (response.status !== 200) throw new Error(response.text);
      const { value, error } = response.json;
      if (error) throw Object.assign(new Error(), error);
      return value;
    },
  });
}
