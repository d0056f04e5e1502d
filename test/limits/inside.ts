/** Runs a row's attempt inside a deployed function. It goes there as text, so it can use nothing around it. */
import { beforeAll } from "vitest";
import { project } from "../support/loams.ts";
import { posting, typedProject } from "../support/typed.ts";
import { post } from "./requests.ts";

/** What an attempt has beside its arguments. */
const PRELUDE = `
const text = (length) => "x".repeat(length);
const list = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const inTurn = async (count, act) => { for (let i = 0; i < count; i++) await act(i); };
const outcomeOf = (act) => Promise.try(act).then((value) => ({ value }), (error) => ({ error: error.code + " " + error.message }));`;

function collected(deploy) {
  const attempts = [];
  let url;
  beforeAll(async () => {
    // Vitest has turned each imported name into a member of its module.
    const sources = String(attempts)
      .replace(/\(0, ?__vi\w+\.(\w+)\)/g, "$1")
      .replace(/__vi\w+\./g, "");
    url = await deploy(`${PRELUDE}\nconst attempts = [${sources}];`);
  });
  return (attempt) => {
    const index = attempts.push(attempt) - 1;
    return async (n) => {
      const { value, error } = (await post(url, { index, n })).json;
      if (error) throw new Error(error);
      return value;
    };
  };
}

/** Attempts get `(env, n)`. */
export function insideFetch(rig, name, settings = {}) {
  return collected(async (attempts) => {
    const source = `${attempts}
      export default { async fetch(request, env) {
        const { index, n } = await request.json();
        return Response.json(await outcomeOf(() => attempts[index](env, n)));
      } };`;
    return (await rig.server.deploy(project(name, { app: { source, ...settings } }))).app;
  });
}

/** Attempts get `(ctx, n)`. `prepare` gives the function's settings, and the project's other tables. */
export function insideTyped(rig, name, prepare) {
  return collected(async (attempts) => {
    const source = `${attempts}\nexport default (ctx, { index, n }) => outcomeOf(() => attempts[index](ctx, n));`;
    const { settings, ...tables } = await prepare();
    const endpoints = { api: posting(["app"]) };
    await rig.server.deploy(typedProject(name, { app: { source, ...settings } }, { ...tables, endpoints }));
    return `${rig.server.url}/http-dev/${name}/api/app`;
  });
}
