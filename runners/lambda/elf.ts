export type Architecture = "arm64" | "x86_64";

const MACHINE_AT = 18;
const MACHINE: Record<Architecture, number> = { arm64: 0xb7, x86_64: 0x3e };

export const ELF_HEAD_BYTES = MACHINE_AT + 1;

/** Whether a file that starts with these bytes is a program or library for Linux on this processor. */
export function runsOn(head: Buffer, architecture: Architecture): boolean {
  return head.toString("latin1", 0, 4) === "\x7fELF" && head[MACHINE_AT] === MACHINE[architecture];
}
