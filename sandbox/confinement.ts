/** What a confined program sees, said once and rendered for bubblewrap and for runsc. */

/** The working folder inside a sandbox. */
export const INSIDE = "/srv";

/** The descriptor on which bubblewrap is handed its seccomp filter. */
export const FILTER_FD = 3;

const NOBODY = 65_534;

export interface Mount {
  from: string;
  to: string;
  writable?: boolean;
}

export interface Confinement {
  command: string[];
  env: Record<string, string>;
  /** All that the program can see of the host. */
  mounts: Mount[];
}

export function bubblewrapArguments({ command, env, mounts }: Confinement): string[] {
  return [
    ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"],
    ["--uid", String(NOBODY), "--gid", String(NOBODY), "--hostname", "loams"],
    // No --new-session: the sandbox has no terminal, and its process group is how it is killed.
    ["--die-with-parent", "--as-pid-1", "--seccomp", String(FILTER_FD)],
    ["--clearenv", ...Object.entries(env).flatMap((entry) => ["--setenv", ...entry])],
    ...["/dev/null", "/dev/urandom"].map((device) => ["--dev-bind", device, device]),
    ...mounts.map(({ from, to, writable }) => [writable ? "--bind" : "--ro-bind", from, to]),
    ["--remount-ro", "/", "--chdir", INSIDE, "--", ...command],
  ].flat();
}

/** An OCI bundle's `config.json`, whose root is an empty folder named `rootfs`. */
export function runscConfig({ command, env, mounts }: Confinement, descriptors: number): object {
  return {
    ociVersion: "1.0.2",
    hostname: "loams",
    root: { path: "rootfs", readonly: true },
    process: {
      args: command,
      env: Object.entries(env).map(([name, value]) => `${name}=${value}`),
      cwd: INSIDE,
      user: { uid: NOBODY, gid: NOBODY },
      noNewPrivileges: true,
      rlimits: [{ type: "RLIMIT_NOFILE", soft: descriptors, hard: descriptors }],
    },
    mounts: mounts.map(({ from, to, writable }) => ({
      type: "bind",
      source: from,
      destination: to,
      options: [writable ? "rw" : "ro"],
    })),
    linux: { namespaces: ["pid", "network", "ipc", "uts", "mount"].map((type) => ({ type })) },
  };
}
