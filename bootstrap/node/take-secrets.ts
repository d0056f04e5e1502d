import { SECRET_ENV_PREFIX } from "../../model/instance-protocol.ts";

/** The secrets that the node put into this process's environment, by their own names. */
export function takeSecrets(): Record<string, string> {
  const found = Object.entries(process.env).filter(([name]) => name.startsWith(SECRET_ENV_PREFIX));
  for (const [name] of found) delete process.env[name];
  return Object.fromEntries(found.map(([name, value = ""]) => [name.slice(SECRET_ENV_PREFIX.length), value]));
}
