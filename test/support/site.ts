import { stringify } from "smol-toml";
import { scratch } from "./cleanup.ts";

/** A project whose function `www` is a site of these files, in `dist`. */
export function siteProject(files, settings = {}, name = "shop") {
  const www = { contract: "static", dir: "dist", ...settings };
  return scratch({
    "loams.toml": stringify({ project: name, functions: { www } }),
    ...Object.fromEntries(Object.entries(files).map(([path, content]) => [`dist/${path}`, content])),
  });
}
