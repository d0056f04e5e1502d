/** Pulls an image with skopeo, unpacks it with umoci and runs it with runc, hardened as a pod of ours is. */
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Serial } from "../../model/serial.ts";
import { cgroupLayout } from "../../sandbox/cgroup-layout.ts";
import { atEnd, scratch, write } from "./cleanup.ts";
import { linkInto, splitImage } from "./layers.ts";
import { run, start } from "./loams.ts";
import { ROOT } from "./machine.ts";
import { skopeo } from "./registry.ts";
import { relay } from "./relay.ts";

const IMAGE_PORT = 8080;

const unpacked = new Map();
const pulls = new Serial();
let store;

/**
 * Resolves with the image's `rootfs` and its `spec` for runc, or rejects with skopeo's reason. `authFile` is a Docker
 * config.json. An image that has been unpacked is not asked for again, as on a node. With `sharesBase`, nor is its
 * first layer unpacked again, which is nearly all of it.
 */
function pullImage(image, { authFile, sharesBase } = {}) {
  store ??= scratch({ "anonymous.json": "{}" });
  return pulls.run("layout", async () => {
    const key = image.split("@").at(-1);
    if (unpacked.has(key)) return unpacked.get(key);
    if (!/^127\.0\.0\.1:\d+\//.test(image)) throw new Error(`${image} is not in a registry of the tests`);
    const [layout, bundle] = [`${join(store, "layout")}:i${unpacked.size}`, join(store, randomUUID())];
    const access = ["--src-tls-verify=false", "--authfile", authFile ?? join(store, "anonymous.json")];
    await skopeo("copy", "--quiet", ...access, `docker://${image}`, `oci:${layout}`);
    await (sharesBase ? unpackOverBase : unpack)(layout, bundle);
    await umoci("raw", "runtime-config", "--image", layout, "--rootfs", bundle, `${bundle}.json`);
    // runc gives a tmpfs the mode of the folder that it covers.
    mkdirSync(join(bundle, "tmp"), { recursive: true });
    chmodSync(join(bundle, "tmp"), 0o1777);
    unpacked.set(key, { rootfs: bundle, spec: JSON.parse(readFileSync(`${bundle}.json`, "utf8")) });
    return unpacked.get(key);
  });
}

function unpack(image, folder) {
  return umoci("raw", "unpack", "--image", image, folder);
}

/** The base's files are linked in wherever the other layers have none. No container can write to its root. */
async function unpackOverBase(image, folder) {
  const { base, rest } = splitImage(image);
  const shared = join(store, base.split(":").at(-1));
  if (!existsSync(shared)) await unpack(base, shared);
  await unpack(rest, folder);
  linkInto(folder, shared);
}

async function umoci(...args) {
  const { status, stderr } = await run(args, { command: ["umoci"] });
  if (status !== 0) throw new Error(stderr);
}

/**
 * Starts a container with a read-only root, a writable /tmp, no capabilities and a memory limit.
 *
 * By default it shares this machine's network and gets a $PORT of its own, so it reaches every loopback server.
 * With `reach`, a list of ports, it has a network of its own with PORT=8080, where only those ports of 127.0.0.1 lead
 * out. So has an image whose command spells out 8080. A pod's containers share a `network`, which ends with any.
 * `mounts` are read-only folders by their path inside.
 *
 * It gives `port`, on this machine's 127.0.0.1; `listening`, which resolves with false if the container ends first;
 * `output`, which grows; `ended`, with the `status` (137 if it ran out of memory); `says(text)`; and `stop(signal)`.
 */
export async function runImage(image, options = {}) {
  const { authFile, sharesBase, env = {}, args = [], mounts = {}, memoryMb = 512, user, reach } = options;
  const { rootfs, spec: unchanged } = await pullImage(image, { authFile, sharesBase });
  const spec = structuredClone(unchanged);
  const isApart = reach !== undefined || spec.process.args.some((word) => word.includes(IMAGE_PORT));
  const network = options.network ?? (isApart ? await ownNetwork(reach ?? []) : await sharedNetwork());
  const id = `loams-test-${randomUUID()}`;
  const own = Object.entries({ ...env, PORT: network.innerPort });
  const inherited = spec.process.env.filter((line) => !own.some(([name]) => line.startsWith(`${name}=`)));

  spec.root = { path: rootfs, readonly: true };
  Object.assign(spec.process, { terminal: false, noNewPrivileges: true, capabilities: {}, rlimits: [] });
  Object.assign(spec.process.user, user);
  spec.process.env = [...inherited, ...own.map((pair) => pair.join("="))];
  spec.mounts.push({ destination: "/tmp", type: "tmpfs", source: "tmpfs", options: ["nosuid", "mode=1777"] });
  spec.process.args.push(...args);
  for (const [destination, source] of Object.entries(mounts))
    spec.mounts.push({ destination, source, type: "bind", options: ["bind", "ro"] });
  spec.linux.namespaces = [...spec.linux.namespaces.filter((it) => it.type !== "network"), ...network.joined];
  spec.linux.cgroupsPath = beneathOwnCgroup(id);
  spec.linux.resources.memory = { limit: memoryMb * 2 ** 20, swap: memoryMb * 2 ** 20 };

  const bundle = scratch();
  write(bundle, { "config.json": JSON.stringify(spec) });
  const runc = ["runc", "--root", join(bundle, "state")];
  const pidFile = join(bundle, "pid");
  const container = start(["run", "--bundle", bundle, "--pid-file", pidFile, id], { command: runc });
  let isOver = false;
  const ended = container.ended.finally(() => {
    isOver = true;
    network.close();
  });
  const whileRunning = async (holds) => {
    while (!isOver && !holds()) await sleep(10);
    return !isOver;
  };
  const started = whileRunning(() => existsSync(pidFile));
  const stop = async (signal = "SIGTERM") => {
    if ((await started) && !isOver) await run(["kill", id, signal], { command: runc });
    return ended;
  };
  atEnd(() => stop("SIGKILL"));
  const listening = started.then(() => whileRunning(() => listens(pidFile, network.innerPort)));
  return { port: network.port, listening, output: container.output, says: container.says, ended, stop };
}

/** runc takes a relative path from its own cgroup under v1, but from that one's parent under v2. */
function beneathOwnCgroup(name) {
  const [memberships, mounts] = ["cgroup", "mountinfo"].map((it) => readFileSync(`/proc/self/${it}`, "utf8"));
  if (cgroupLayout(memberships, mounts).legacyMemory) return name;
  return join(/^0::(.*)$/m.exec(memberships)[1], name);
}

function listens(pidFile, port) {
  const row = new RegExp(`:${port.toString(16).toUpperCase().padStart(4, "0")} 0+:0000 0A `);
  return ["tcp", "tcp6"].some((table) => {
    try {
      return row.test(readFileSync(`/proc/${readFileSync(pidFile, "utf8")}/net/${table}`, "utf8"));
    } catch {
      return false;
    }
  });
}

async function loopbackListener() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return [server, server.address().port];
}

async function sharedNetwork() {
  const [server, port] = await loopbackListener();
  await once(server.close(), "close");
  return { port, innerPort: port, joined: [], close() {} };
}

/** A listener stays in the network where it was made, so each side accepts on listeners that the other made. */
export async function ownNetwork(ports) {
  const bridge = [process.execPath, join(ROOT, "test/support/bridge.ts"), IMAGE_PORT, ...ports].map(String);
  const child = spawn("unshare", ["--net", "--", ...bridge], {
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const [entrance, port] = await loopbackListener();
  const exits = [];
  await new Promise((resolve, reject) => {
    child.once("exit", () => reject(new Error("The container's network could not be made")));
    child.on("message", (message, exit) => (exit ? exits.push(relay(exit, message)) : resolve()));
    child.send("entrance", entrance, () => entrance.close());
  });
  const close = () => {
    if (child.connected) child.disconnect();
    for (const exit of exits) exit.close();
  };
  return {
    port,
    innerPort: IMAGE_PORT,
    joined: [{ type: "network", path: `/proc/${child.pid}/ns/net` }],
    close,
  };
}
