/** One Hono JSON route, under load and on one connection. */
import { join } from "node:path";
import { figure, progress } from "../../cli/terminal.ts";
import { bareWorkerd, behindProxy, buildWorker, loams, miniflare } from "../contenders.ts";
import { atLeast, atMost, noted, type Result } from "../results.ts";
import { interleaved } from "../throughput.ts";

export async function hotPath(folder: string): Promise<Result[]> {
  const worker = await buildWorker(join(folder, "worker"));
  await using bare = await bareWorkerd(worker);
  await using proxy = await behindProxy(worker);
  await using mini = await miniflare(worker);
  await using ours = await loams(join(folder, "loams"), 1);
  progress(`With ${JSON.stringify(ours.status.sandbox)}`);

  const loaded = await interleaved([bare, proxy, mini, ours]);
  const [bareRate = 0, proxyRate = 0, miniRate = 0, ourRate = 0] = loaded.map((it) => it.perSecond);
  const single = await interleaved([bare, proxy, ours], { connections: 1, seconds: 1, warmUpSeconds: 2 });
  const [direct = 0, proxied = 0, through = 0] = single.map((it) => it.medianMicroseconds);
  return [
    atLeast("Requests a second, against workerd", bareRate, ourRate, 0.45),
    atLeast("Requests a second, against Miniflare", miniRate, ourRate, 1.7),
    noted("Requests a second, against a bare proxy", proxyRate, ourRate),
    atMost(
      `µs added to workerd's ${figure(direct)}, against a bare proxy`,
      proxied - direct,
      through - direct,
      1.5,
    ),
  ];
}
