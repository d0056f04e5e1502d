import { type Config, type Layer, loadConfig } from "../server/config.ts";

export interface ServerFlags {
  config?: string;
}

/** Commander's `adminPort` is the setting `admin_port`. */
export function snakeCased(options: object): Record<string, unknown> {
  const snake = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(options).map(([key, value]) => [snake(key), value]));
}

export function configOf(options: ServerFlags, defaults?: Layer): Config {
  return loadConfig({ flags: snakeCased(options), env: process.env, file: options.config, defaults });
}
