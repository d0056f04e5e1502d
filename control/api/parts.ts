import type { OpenAPIHono } from "@hono/zod-openapi";
import type { FunctionActivity, NodeStatus } from "../../model/api.ts";
import type { BuildIntake } from "../../model/build.ts";
import type { Logger } from "../../model/log.ts";
import type { Placement } from "../../model/revision.ts";
import type { ProjectSeries } from "../../model/series.ts";
import type { Site, SiteFunction } from "../../model/site.ts";
import type { Execution } from "../../model/typed/execution.ts";
import type { ComponentSetup } from "../../services/daprd/setup.ts";
import type { Durable } from "../../services/durable/start.ts";
import type { Eventing } from "../../services/events/start.ts";
import type { Store } from "../../store/store.ts";
import type { AwsSetup } from "../aws-setup.ts";
import type { Rollout } from "../rollout.ts";
import type { Routing } from "../routing.ts";
import type { SecretSetup } from "../secret-setup.ts";
import type { Sites } from "../sites.ts";
import type { Tester } from "../tester.ts";
import type { Editor } from "../workspace/editor.ts";
import type { ApiEnv } from "./access.ts";

export type Api = OpenAPIHono<ApiEnv>;

/** What the server hands the control API. */
export interface ApiParts {
  version: string;
  store: Store;
  dataFolder: string;
  rollout: Rollout;
  builds: BuildIntake;
  editor: Editor;
  sites: Pick<Sites, "find">;
  tester: Tester;
  routing: Pick<Routing, "load">;
  scheduler: { runNow(site: Site, schedule: string): Promise<Execution> };
  publicUrl: string;
  awsSetup: AwsSetup;
  eventing: Eventing;
  durable: Pick<Durable, "runs" | "review">;
  components: ComponentSetup;
  servicesUrl: string;
  secretSetup: SecretSetup;
  urlsOf(fn: SiteFunction): string[];
  warningsOf(site: Site): string[];
  /** Rejects, with words for the operator, if a runner could not take the org's new egress policy, or its suspension. */
  applyOrg(org: string): Promise<void>;
  rotateSandboxKeys(dropOld: boolean): Promise<void>;
  /** Of one project, or of all. */
  activity(project?: string): Promise<FunctionActivity[]>;
  series(placement: Placement, minutes: number): Promise<ProjectSeries>;
  status(): Promise<NodeStatus>;
  metrics(): Promise<{ contentType: string; text: string }>;
  /** Why it should be sent no calls. */
  unreadiness(): string | undefined;
  logger: Logger;
}
