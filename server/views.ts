/** What the control API shows of the running server. */
import type { ApiParts } from "../control/api/parts.ts";
import type { Routes } from "../gateway/routes.ts";
import { projectSeriesOf } from "../gateway/series/series.ts";
import type { FunctionActivity } from "../model/api.ts";
import { messageOf } from "../model/errors.ts";
import { ENVIRONMENTS, hostLabel, pathPrefix } from "../model/names.ts";
import { keyOnRunner } from "../model/revision.ts";
import { windowOf } from "../model/series.ts";
import type { SiteFunction } from "../model/site.ts";
import type { Health, Runner } from "../runners/runner.ts";
import type { Calls } from "./calls.ts";
import type { Membership } from "./cluster/membership.ts";
import type { Observers } from "./observers.ts";
import type { Residents } from "./residents.ts";
import type { Runners } from "./runners.ts";
import { VERSION } from "./version.ts";

type Resident = Health["residents"][number];

interface Viewed {
  routes: Routes;
  calls: Calls;
  runners: Runners;
  residents: Residents | undefined;
  observers: Observers;
  membership: Membership | undefined;
}

export type Views = Pick<ApiParts, "activity" | "series" | "status" | "metrics"> & {
  /** Of the calls that began on this server, without their instances. */
  ownActivity(project?: string): FunctionActivity[];
};

export function viewsOf({ routes, calls, runners, residents, observers, membership }: Viewed): Views {
  const { placement, watch, caps } = calls;

  function functionsIn(project: string | undefined): SiteFunction[] {
    if (project === undefined) return routes.functions();
    return ENVIRONMENTS.flatMap((environment) => routes.find({ project, environment })?.functions ?? []);
  }

  function activityOf(fn: SiteFunction, resident?: Resident): FunctionActivity {
    const { project, environment, function: name, version, runner } = fn.revision;
    const { calls, errors, cpuUsec, wallMs, burst, obstacles } = observers.activity.of(fn);
    const { home, away } = placement.inFlight(fn);
    return {
      project,
      environment,
      function: name,
      version,
      runner,
      calls,
      errors,
      in_flight: home + away,
      cpu_ms: cpuUsec / 1000,
      wall_ms: wallMs,
      cold_starts: resident?.starts ?? 0,
      instances: resident?.instances ?? 0,
      resident_bytes: resident?.bytes ?? 0,
      burst: fn.burst
        ? {
            runner: fn.burst.runner,
            calls: burst,
            refused: obstacles,
            in_flight: away,
            cpu_share: watch.shareOf(fn),
            org_gb_seconds_today: caps.gbSecondsToday(fn.revision.org, performance.now()),
          }
        : null,
    };
  }

  return {
    ownActivity: (project) => functionsIn(project).map((fn) => activityOf(fn)),
    async activity(project) {
      const [held, elsewhere = []] = await Promise.all([
        residentsOf(runners.byName),
        membership?.activityElsewhere(project),
      ]);
      const others = Map.groupBy(elsewhere, nameOf);
      return functionsIn(project).map((fn) => {
        const own = activityOf(fn, held.get(keyOnRunner(fn.revision)));
        return (others.get(nameOf(own)) ?? []).reduce(sumOf, own);
      });
    },
    async series(placement, minutes) {
      const window = windowOf(minutes, Date.now());
      const { cells = [], missing = 0 } = (await membership?.cellsElsewhere(placement, window)) ?? {};
      return {
        ...projectSeriesOf(window, [...observers.recent.cellsOf(placement, window), ...cells]),
        missing,
      };
    },
    async status() {
      const meter = observers.meterStatus();
      const [cluster, healths] = await Promise.all([membership?.status(meter), healthOf(runners.byName)]);
      return {
        version: VERSION,
        sandbox: residents?.sandbox ?? null,
        cluster,
        runners: healths.map(({ name, healthy, detail }) => ({ name, healthy, detail })),
        meter,
      };
    },
    async metrics() {
      // Each node gives its own instances, so that they add up.
      const here = [...runners.byName].filter(([, it]) => !it.capabilities.remote);
      const held = await residentsOf(new Map([...here, ...(residents?.byName ?? [])]));
      return observers.metrics.render(held, observers.reporter.state);
    },
  };
}

function healthOf(runners: ReadonlyMap<string, Runner>): Promise<(Health & { name: string })[]> {
  const unwell = (error: unknown): Health => ({ healthy: false, detail: messageOf(error), residents: [] });
  return Promise.all(
    runners.entries().map(async ([name, runner]) => ({ name, ...(await runner.health().catch(unwell)) })),
  );
}

async function residentsOf(runners: ReadonlyMap<string, Runner>): Promise<Map<string, Resident>> {
  return new Map(
    (await healthOf(runners)).flatMap(({ name, residents }) =>
      residents.map((it) => [keyOnRunner({ runner: name, id: it.revisionId }), it]),
    ),
  );
}

function nameOf({ project, environment, function: fn }: FunctionActivity): string {
  return `${project}/${environment}/${fn}`;
}

function sumOf(a: FunctionActivity, b: FunctionActivity): FunctionActivity {
  const sum = { ...a };
  for (const key of ["calls", "errors", "in_flight", "cpu_ms", "wall_ms"] as const) sum[key] += b[key];
  if (!a.burst || !b.burst) return sum;
  const counts = (x: Record<string, number>, y: Record<string, number>): Record<string, number> =>
    Object.fromEntries(Object.keys({ ...x, ...y }).map((key) => [key, (x[key] ?? 0) + (y[key] ?? 0)]));
  const [calls, refused] = [counts(a.burst.calls, b.burst.calls), counts(a.burst.refused, b.burst.refused)];
  return { ...sum, burst: { ...a.burst, calls, refused, in_flight: a.burst.in_flight + b.burst.in_flight } };
}

/** The path URL first, since it works without DNS. */
export function urlsOf(
  { revision, hosts, public: isPublic }: SiteFunction,
  base: string,
  domain: string,
): string[] {
  if (!isPublic) return [];
  const { project, function: fn, environment } = revision;
  const { origin, protocol, port } = new URL(base);
  const hostUrls = [`${hostLabel(project, fn, environment)}.${domain}`, ...hosts].map(
    (host) => `${protocol}//${host}${port && `:${port}`}/`,
  );
  return [`${origin}${pathPrefix(project, fn, environment)}/`, ...hostUrls];
}
