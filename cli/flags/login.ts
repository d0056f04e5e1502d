/** The commands that sign in and out. */
import type { Command } from "commander";
import { reporting } from "./shared.ts";

const login = () => import("../commands/login.ts");

export function addLoginCommands(program: Command): void {
  reporting(
    program,
    "login [url]",
    "store a server's admin URL and a token, which is read from stdin",
  ).action(async (url, options) => (await login()).login(url, options));
  reporting(program, "console", "print a link that signs in to the web console, once").action(
    async (options) => (await import("../commands/console.ts")).printLink(options),
  );
  program
    .command("logout")
    .description("forget what login stored")
    .action(async () => (await login()).logout());
}
