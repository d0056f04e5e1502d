/** Gives the Knative runner its cluster and its registry. None of it is loaded without a `[knative]` table. */
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { LoamsError, messageOf } from "../model/errors.ts";
import type { KnativeHost, KnativeRunner } from "../runners/knative/knative.ts";
import { readAuthority } from "./certificate.ts";
import type { Config } from "./config.ts";
import { writeWhole } from "./data-folder.ts";

const INSTALLATION_FILE = "knative-installation";

export async function startKnative(
  { knative, data }: Config,
  lent: Pick<KnativeHost, "egressOf" | "isSuspended" | "log" | "logger">,
): Promise<KnativeRunner | undefined> {
  if (!knative) return undefined;
  const { KnativeRunner } = await import("../runners/knative/knative.ts");
  const { loadKubeconfig } = await import("../runners/knative/kubeconfig.ts");
  const { readPullSecret } = await import("../runners/knative/survey.ts");
  const { Images } = await import("../runners/knative/images/images.ts");
  const { imageOptionsOf } = await import("../runners/knative/images/settings.ts");
  if (knative.pull_secret !== undefined) {
    await readPullSecret(knative.pull_secret).catch((error) => {
      throw new LoamsError("CONFIGURATION_ERROR", messageOf(error));
    });
  }
  return new KnativeRunner({
    ...lent,
    kubeconfig: loadKubeconfig(knative.kubeconfig, knative.context),
    ingressCa:
      knative.ingress_ca === undefined ? undefined : readAuthority(knative.ingress_ca, "knative.ingress_ca"),
    settings: { ...knative, installation: knative.installation ?? (await installationIn(data)) },
    images: new Images(imageOptionsOf(knative)),
  });
}

/** It is no part of a backup, so that a restored copy never deletes what its original runs. */
async function installationIn(folder: string): Promise<string> {
  const path = join(folder, INSTALLATION_FILE);
  if (!existsSync(path)) await writeWhole(path, `i${randomBytes(8).toString("hex")}\n`, 0o644);
  return (await readFile(path, "utf8")).trim();
}
