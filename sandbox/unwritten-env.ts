/**
 * Variables that may lie in no file and on no command line. bubblewrap is told its variables in arguments, and runsc
 * keeps its own in files. So the sandbox's first program is a shell that reads them from stdin, and then gives way.
 */

export const SHELL = "/bin/sh";

export function behindShell(command: string[]): string[] {
  return [SHELL, "-s", "--", ...command];
}

/** What that shell reads. Between single quotes nothing has a meaning but the quote itself. */
export function scriptFor(env: Record<string, string>): string {
  const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
  const exports = Object.entries(env).map(([name, value]) => `export ${quoted(`${name}=${value}`)}\n`);
  return `${exports.join("")}exec "$@"\n`;
}
