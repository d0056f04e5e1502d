import { ALLOWED_TO_APPS } from "./app-syscalls.ts";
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

const [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK] = [1, 2, 10, 16];
const [USUAL_PROTOCOL, TCP, UDP] = [0, 6, 17];
const CLONE_THREAD = 0x00010000;
const CLONE_NEW_NAMESPACES = 0x7e020000;
const [TCGETS, FIONREAD, FIONBIO, FIONCLEX, FIOCLEX, FIOASYNC] = [
  0x5401, 0x541b, 0x5421, 0x5450, 0x5451, 0x5452,
];
/** SIOCGIFNAME and its kin, which ask about a network interface. */
const INTERFACE_QUERIES = [0x8910, 0x8912, 0x8913, 0x8915, 0x8919, 0x891b, 0x8921, 0x8927, 0x8933];

/** The low half of one argument, masked, must be one of the values. */
interface Guard {
  argument: number;
  mask?: number;
  values: number[];
}

interface Profile {
  allowed: SyscallNumbers[];
  guarded: Record<keyof typeof GUARDED, Guard[]>;
}

/** One process, with no network. */
const ENGINE: Profile = {
  allowed: Object.values(ALLOWED),
  guarded: {
    clone: [{ argument: 0, mask: CLONE_THREAD | CLONE_NEW_NAMESPACES, values: [CLONE_THREAD] }],
    socket: [{ argument: 0, values: [AF_UNIX] }],
    socketpair: [{ argument: 0, values: [AF_UNIX] }],
    ioctl: [{ argument: 1, values: [TCGETS, FIONREAD, FIONBIO, FIOCLEX] }],
  },
};

/** What SQLite needs to keep files. None makes a link. */
const FOR_FILES = ["fdatasync", "fsync", "ftruncate", "mkdirat", "pwrite64", "unlinkat"] as const;

const PROFILES = {
  engine: ENGINE,
  writer: { ...ENGINE, allowed: [...ENGINE.allowed, ...FOR_FILES.map((name) => ALLOWED_TO_APPS[name])] },
  app: {
    allowed: Object.values({ ...ALLOWED, ...ALLOWED_TO_APPS }),
    guarded: {
      clone: [{ argument: 0, mask: CLONE_NEW_NAMESPACES, values: [0] }],
      socket: [
        { argument: 0, values: [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK] },
        { argument: 2, values: [USUAL_PROTOCOL, TCP, UDP] },
      ],
      socketpair: [{ argument: 0, values: [AF_UNIX] }],
      ioctl: [
        {
          argument: 1,
          values: [TCGETS, FIONREAD, FIONBIO, FIONCLEX, FIOCLEX, FIOASYNC, ...INTERFACE_QUERIES],
        },
      ],
    },
  },
} satisfies Record<string, Profile>;

/**
 * The allow-list as a program for `bwrap --seccomp`. An unlisted call fails with ENOSYS, which
 * libc takes for an older kernel: it then uses `clone`, whose flags a filter can see, for `clone3`.
 */
export function seccompFilter(
  architecture: Architecture,
  profile: keyof typeof PROFILES = "engine",
): Uint8Array {
  const { allowed, guarded } = PROFILES[profile];
  const when = ([x64, arm64]: SyscallNumbers, then: Instruction[]): Instruction[] => {
    const number = architecture === "x64" ? x64 : arm64;
    return number === undefined ? [] : [[JUMP_IF_EQUAL, 0, then.length, number], ...then];
  };
  return assemble([
    [LOAD, 0, 0, OFFSET.architecture],
    [JUMP_IF_EQUAL, 1, 0, AUDIT_ARCH[architecture]],
    KILL,
    [LOAD, 0, 0, OFFSET.syscall],
    ...allowed.flatMap((syscall) => when(syscall, [ALLOW])),
    ...(["clone", "socket", "socketpair", "ioctl"] as const).flatMap((name) =>
      when(GUARDED[name], [...guarded[name].flatMap(check), ALLOW]),
    ),
    failWith(ENOSYS),
  ]);
}

/** Goes on past its own end if the guard holds. */
function check({ argument, mask = 0xffffffff, values }: Guard): Instruction[] {
  return [
    [LOAD, 0, 0, OFFSET.arguments + 8 * argument],
    [AND, 0, 0, mask],
    ...values.map((value, i): Instruction => [JUMP_IF_EQUAL, values.length - i, 0, value]),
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
