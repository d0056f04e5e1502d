/** Reads what the namespaces and policies are worked out from. One survey asks for each Service once. */
import { readFile } from "node:fs/promises";
import type { V1Service } from "@kubernetes/client-node";
import { z } from "zod";
import { systemCodeOf } from "../../model/errors.ts";
import { clusterServiceOf, type EgressPolicy, parseHostRule } from "../../model/host-rules.ts";
import { fromJson } from "../../model/problems.ts";
import { RunnerError } from "../runner.ts";
import { type Api, unlessMissing } from "./api.ts";
import {
  addressRules,
  type EgressRule,
  grantedServices,
  type ServicePort,
  serviceRule,
} from "./resources/egress.ts";
import { type Commons, namespacePath } from "./resources/namespace.ts";
import { rangeIn, textOf } from "./resources/ranges.ts";
import type { ClusterSettings } from "./settings.ts";

const Login = z.union([
  z.object({ auth: z.string().min(1) }),
  z.object({ username: z.string(), password: z.string() }),
]);
const DockerConfig = z.object({ auths: z.record(z.string(), z.unknown()) });

export class Survey {
  readonly #api: Api;
  readonly #settings: ClusterSettings;
  readonly #services = new Map<string, Promise<V1Service | undefined>>();

  constructor(api: Api, settings: ClusterSettings) {
    this.#api = api;
    this.#settings = settings;
  }

  async commons(): Promise<Commons> {
    const { dns, services_listener, pull_secret } = this.#settings;
    const egress = await Promise.all([
      ...dns.map((text) => this.#operatorsRule("dns", text, ["UDP", "TCP"])),
      ...(services_listener ? [this.#operatorsRule("services_listener", services_listener, ["TCP"])] : []),
    ]);
    return { egress, pullSecret: pull_secret && (await readPullSecret(pull_secret)) };
  }

  /** `lacks` has a line for each Service that is granted, but that no rule can be made for. */
  async egressOf(
    allow: readonly string[],
    policy: EgressPolicy,
  ): Promise<{ rules: EgressRule[]; lacks: string[] }> {
    const rules = addressRules(allow, policy, this.#settings);
    const lacks: string[] = [];
    for (const wanted of grantedServices(allow, policy, this.#settings)) {
      const rule = await this.#serviceRule(wanted, ["TCP"]);
      if ("lack" in rule)
        lacks.push(`network.allow: the Service ${wanted.name}.${wanted.namespace} ${rule.lack}`);
      else rules.push(rule);
    }
    return { rules, lacks };
  }

  async #operatorsRule(key: string, text: string, protocols: string[]): Promise<EgressRule> {
    const { host = "", bits, port = 0 } = parseHostRule(text) ?? {};
    const range = rangeIn({ host, bits });
    if (range)
      return {
        to: [{ ipBlock: { cidr: textOf(range) } }],
        ports: protocols.map((protocol) => ({ protocol, port })),
      };
    const rule = await this.#serviceRule(
      { name: "", namespace: "", ...clusterServiceOf(host), port },
      protocols,
    );
    if ("lack" in rule) throw misconfigured(key, `the Service ${host} ${rule.lack}`);
    return rule;
  }

  async #serviceRule(wanted: ServicePort, protocols: string[]): Promise<ReturnType<typeof serviceRule>> {
    const path = `${namespacePath(wanted.namespace)}/services/${wanted.name}`;
    const service = this.#services.get(path) ?? this.#api.get<V1Service>(path).catch(unlessMissing);
    this.#services.set(path, service);
    return serviceRule(wanted, await service, protocols);
  }
}

/** Only the logins are passed on, since the file may hold more. */
export async function readPullSecret(path: string): Promise<string> {
  const bytes = await readFile(path).catch((error) => {
    throw misconfigured("pull_secret", `the file can't be read (${systemCodeOf(error)})`);
  });
  const { auths = {} } = fromJson(DockerConfig, new TextDecoder().decode(bytes)) ?? {};
  const logins = Object.entries(auths).filter(([, login]) => Login.safeParse(login).success);
  if (logins.length === 0)
    throw misconfigured(
      "pull_secret",
      'the file must be a Docker config.json with a login under "auths"; a node can\'t run a credential helper',
    );
  return Buffer.from(JSON.stringify({ auths: Object.fromEntries(logins) })).toString("base64");
}

function misconfigured(key: string, cause: string): RunnerError {
  return new RunnerError("Provider", `The server's setting knative.${key} is wrong: ${cause}`, {
    started: false,
  });
}
