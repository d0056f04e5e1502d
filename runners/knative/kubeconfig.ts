import { KubeConfig } from "@kubernetes/client-node";
import { LoamsError, messageOf, systemCodeOf } from "../../model/errors.ts";

/** What the library makes up when it finds nothing. */
const NO_SERVER = "http://localhost:8080";

/** Without a file it looks where kubectl does, and then for the pod's service account. */
export function loadKubeconfig(file?: string, context?: string): KubeConfig {
  const refuse = (cause: string): never => {
    throw new LoamsError("CONFIGURATION_ERROR", `knative.kubeconfig: ${cause}`);
  };
  const config = new KubeConfig();
  try {
    if (file === undefined) config.loadFromDefault();
    else config.loadFromFile(file);
  } catch (error) {
    // After its first line a YAML error quotes the file, which holds credentials.
    const cause = systemCodeOf(error) ?? messageOf(error).split("\n", 1).join();
    refuse(`${file ?? "the default kubeconfig"} can't be read (${cause})`);
  }
  if (context !== undefined) config.setCurrentContext(context);
  const server = config.getCurrentCluster()?.server;
  if (server === undefined) {
    const known = config.getContexts().map((it) => it.name);
    refuse(`it has no such context; set knative.context to one of: ${known.join(", ") || "none"}`);
  }
  if (server === NO_SERVER && file === undefined)
    refuse("none was found; name one, set KUBECONFIG, or run the server in a pod with a service account");
  return config;
}
