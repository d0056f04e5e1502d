import { ALLOWED, GUARDED, type SyscallNumbers } from "./syscalls.ts";

export type Architecture = "x64" | "arm64";

/** One classic BPF instruction. A jump counts the instructions that it skips. */
type Instruction = [code: number, skipIfTrue: number, skipIfFalse: number, operand: number];

// From linux/audit.h, linux/seccomp.h and linux/bpf_common.h.
const AUDIT_ARCH = { x64: 0xc000003e, arm64: 0xc00000b7 };
const OFFSET = { syscall: 0, architecture: 4, arguments: 16 };
const LOAD = 0x20;
const AND = 0x54;
const JUMP_IF_EQUAL = 0x15;
const RETURN = 0x06;

const ALLOW: Instruction = [RETURN, 0, 0, 0x7fff0000];
const KILL: Instruction = [RETURN, 0, 0, 0x80000000];
const failWith = (errno: number): Instruction => [RETURN, 0, 0, 0x00050000 + errno];
const EPERM = 1;
const ENOSYS = 38;

const AF_UNIX = 1;
const CLONE_THREAD = 0x00010000;
const CLONE_NEW_NAMESPACES = 0x7e020000;
const [TCGETS, FIONREAD, FIONBIO, FIOCLEX] = [0x5401, 0x541b, 0x5421, 0x5451];

/** A call is allowed when the low half of one argument, masked, is one of the values. */
interface Guard {
  argument: number;
  mask?: number;
  values: number[];
}

const GUARDS: [SyscallNumbers, Guard][] = [
  [GUARDED.clone, { argument: 0, mask: CLONE_THREAD | CLONE_NEW_NAMESPACES, values: [CLONE_THREAD] }],
  [GUARDED.socket, { argument: 0, values: [AF_UNIX] }],
  [GUARDED.socketpair, { argument: 0, values: [AF_UNIX] }],
  [GUARDED.ioctl, { argument: 1, values: [TCGETS, FIONREAD, FIONBIO, FIOCLEX] }],
];

/**
 * The allow-list as a program for `bwrap --seccomp`. An unlisted call fails with ENOSYS, which
 * libc takes for an older kernel: it then uses `clone`, whose flags a filter can see, for `clone3`.
 */
export function seccompFilter(architecture: Architecture): Uint8Array {
  const when = ([x64, arm64]: SyscallNumbers, then: Instruction[]): Instruction[] => {
    const number = architecture === "x64" ? x64 : arm64;
    return number === undefined ? [] : [[JUMP_IF_EQUAL, 0, then.length, number], ...then];
  };
  return assemble([
    [LOAD, 0, 0, OFFSET.architecture],
    [JUMP_IF_EQUAL, 1, 0, AUDIT_ARCH[architecture]],
    KILL,
    [LOAD, 0, 0, OFFSET.syscall],
    ...Object.values(ALLOWED).flatMap((syscall) => when(syscall, [ALLOW])),
    ...GUARDS.flatMap(([syscall, guard]) => when(syscall, check(guard))),
    failWith(ENOSYS),
  ]);
}

function check({ argument, mask = 0xffffffff, values }: Guard): Instruction[] {
  return [
    [LOAD, 0, 0, OFFSET.arguments + 8 * argument],
    [AND, 0, 0, mask],
    ...values.flatMap((value): Instruction[] => [[JUMP_IF_EQUAL, 0, 1, value], ALLOW]),
    failWith(EPERM),
  ];
}

function assemble(program: Instruction[]): Uint8Array {
  const bytes = Buffer.alloc(program.length * 8);
  program.forEach(([code, skipIfTrue, skipIfFalse, operand], i) => {
    bytes.writeUInt16LE(code, i * 8);
    bytes.writeUInt8(skipIfTrue, i * 8 + 2);
    bytes.writeUInt8(skipIfFalse, i * 8 + 3);
    bytes.writeUInt32LE(operand, i * 8 + 4);
  });
  return bytes;
}
