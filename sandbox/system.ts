/** What an app sees of the machine, beside its own files: programs and libraries, and an `/etc` made for it. */
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Mount } from "./confinement.ts";

const OF_A_PREFIX = ["bin", "sbin", "lib", "lib64", "libexec", "share"];

/** Not all of `/usr` or `/etc`, where people also keep keys and data. */
const SYSTEM = [
  ...["", "/usr", "/usr/local"].flatMap((prefix) => OF_A_PREFIX.map((name) => `${prefix}/${name}`)),
  ...["alternatives", "fonts", "ld.so.cache", "mime.types", "protocols", "services"].map(
    (it) => `/etc/${it}`,
  ),
  ...["ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust/extracted"].map((it) => `/etc/${it}`),
];

const ETC = {
  passwd: "nobody:x:65534:65534::/tmp:/bin/sh\n",
  group: "nogroup:x:65534:\n",
  hosts: "127.0.0.1 localhost loams\n",
  "resolv.conf": "nameserver 127.0.0.1\n",
  "nsswitch.conf": "hosts: files dns\n",
};

/** `folder` is for the files that it writes, and `more` are further paths of the host. */
export async function systemMounts(folder: string, more: readonly string[]): Promise<Mount[]> {
  await mkdir(folder);
  await Promise.all(Object.entries(ETC).map(([name, text]) => writeFile(join(folder, name), text)));
  return [
    ...[...SYSTEM, ...more].filter((path) => existsSync(path)).map((path) => ({ from: path, to: path })),
    ...Object.keys(ETC).map((name) => ({ from: join(folder, name), to: `/etc/${name}` })),
  ];
}
