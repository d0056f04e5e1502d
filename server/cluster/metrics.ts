import { Gauge, type Registry } from "prom-client";
import type { ClusterStatus } from "../../model/api.ts";
import { ServerRole } from "../../model/cluster.ts";

/** Each member tells how the cluster looks from where it is. */
export function addClusterMetrics(registry: Registry, status: () => ClusterStatus): void {
  const gauge = (name: string, help: string, set: (gauge: Gauge) => void, labelNames: string[] = []): Gauge =>
    new Gauge({
      name: `loams_cluster_${name}`,
      help,
      labelNames,
      registers: [registry],
      collect() {
        set(this);
      },
    });
  gauge("store_age_seconds", "Since changes were last read from PostgreSQL", (it) =>
    it.set(status().store_age_ms / 1000),
  );
  gauge("redis_connected", "1 while Redis is connected", (it) => it.set(Number(status().redis_connected)));
  gauge("nodes_unreachable", "Nodes with a lease that this member can't send calls to", (it) =>
    it.set(status().members.filter(({ node, draining }) => node?.connected === false && !draining).length),
  );
  const countRoles = (it: Gauge): void => {
    const { members } = status();
    for (const role of ServerRole.options)
      it.set({ role }, members.filter(({ roles }) => roles.includes(role)).length);
  };
  gauge("members", "Members with a lease", countRoles, ["role"]);
}
