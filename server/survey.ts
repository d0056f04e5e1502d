import { randomUUID } from "node:crypto";
import { MIB } from "../model/limits.ts";
import { lackOfHost, SET_UP } from "../runners/supervisor/wasm/program.ts";
import { workerdPath } from "../runners/supervisor/workerd/engine.ts";
import { descriptorLimit, memoryLimit } from "../sandbox/machine.ts";
import type { Sandboxes } from "../sandbox/sandboxes.ts";
import { HOW_TO_GET, obstacleTo } from "../sandbox/trial.ts";
import { openSandboxes } from "./sandboxes.ts";

/** Enough for a function's default concurrency, with each call waiting on an upstream. */
const ENOUGH_DESCRIPTORS = 8192;
const DELEGATE =
  "give the server a cgroup of its own: `systemd-run --user --scope -p Delegate=yes loams serve …`";

export interface Finding {
  name: string;
  ok: boolean;
  /** Whether `loams serve`, or something that it has been set up to do, fails without it. */
  required: boolean;
  detail: string;
  remedy: string | null;
}

/** What this machine offers, found by trying each thing. */
export async function survey(): Promise<Finding[]> {
  const sandboxes = await openSandboxes(randomUUID(), true);
  return findings(sandboxes).finally(sandboxes.close);
}

async function findings(sandboxes: Sandboxes): Promise<Finding[]> {
  const [workerd, bubblewrap, runsc] = await Promise.all(
    (["none", "bubblewrap", "runsc"] as const).map((isolation) =>
      obstacleTo(isolation, sandboxes, workerdPath()),
    ),
  );
  const apps = bubblewrap ?? (await obstacleTo("bubblewrap", sandboxes, process.execPath, "app"));
  const wasm = await lackOfHost(process.env.LOAMS_WASM_HOST || undefined);
  const { countsCpu, limitsMemory, limitsTasks } = sandboxes.cgroups;
  const descriptors = descriptorLimit();
  const finding = (name: string, good: string, lack?: string | false, remedy = ""): Finding => ({
    name,
    ok: !lack,
    required: name === "supervisor runner" || name === "bubblewrap",
    detail: lack || good,
    remedy: lack ? remedy : null,
  });
  return [
    finding("node", `${process.version}, with ${Math.floor(memoryLimit() / MIB)} MB of memory`),
    finding("supervisor runner", "workerd runs", workerd, "use a Linux with glibc 2.35 or later"),
    finding("process runner", "offered by `loams dev`, and by `loams serve --allow-unsandboxed`"),
    finding("bubblewrap", "the default sandbox works", bubblewrap, HOW_TO_GET.bubblewrap),
    finding(
      "apps",
      "an http-port app gets a network of its own",
      apps,
      "install bubblewrap, iproute2 and util-linux, and let `unshare` make user namespaces",
    ),
    finding("wasm host", "Wasm components run", wasm && `the host for Wasm components ${wasm}`, SET_UP),
    finding("runsc", 'gVisor works; choose it with sandbox = "runsc"', runsc, HOW_TO_GET.runsc),
    finding(
      "cgroup CPU",
      "CPU time is read from cgroups",
      !countsCpu && "CPU time is read from /proc",
      DELEGATE,
    ),
    finding(
      "cgroup memory",
      "the kernel limits memory",
      !limitsMemory && "memory is polled, so it can overshoot",
      DELEGATE,
    ),
    finding(
      "cgroup processes",
      "the kernel limits an app's processes",
      !limitsTasks && "only memory limits an app's processes",
      DELEGATE,
    ),
    finding(
      "descriptors",
      `${descriptors} may be open`,
      descriptors < ENOUGH_DESCRIPTORS && `only ${descriptors} may be open, which limits calls at once`,
      `raise the hard limit (ulimit -Hn, or LimitNOFILE) to ${ENOUGH_DESCRIPTORS} or more`,
    ),
  ];
}
