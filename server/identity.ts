/** Wires the credentials of those who have no door, and who decides what a caller may do. */
import type { RemoteServices } from "../model/services-protocol.ts";
import type { ServiceRoutes } from "../services/context.ts";
import { type Authorizer, deploymentGrants } from "../services/identity/guard.ts";
import { Roster } from "../services/identity/roster.ts";
import { SandboxTokens } from "../services/identity/sandbox-tokens.ts";
import type { Store } from "../store/store.ts";
import { type ListenerParts, openServicesListener } from "./services-listener.ts";

interface IdentityParts extends ListenerParts {
  store: Store;
}

export interface Identity {
  roster: Roster;
  remote: RemoteServices;
  /** Where this machine reaches the listener. */
  listenerUrl: string;
  /** With `dropOld`, every token so far is refused from now on. */
  rotateKeys(dropOld: boolean): Promise<void>;
  forget(org: string): void;
  close(): Promise<void>;
}

export async function authorizerOf({ config, logger }: IdentityParts): Promise<Authorizer> {
  if (!config.openfga) return deploymentGrants;
  const { OpenFga } = await import("../services/identity/openfga.ts");
  return new OpenFga(config.openfga, logger);
}

export async function startIdentity(app: ServiceRoutes, parts: IdentityParts): Promise<Identity> {
  const { config, store } = parts;
  const roster = new Roster();
  const tokens = new SandboxTokens(store, roster);
  const listener = await openServicesListener(app, tokens, roster, parts);
  const revocations = new Set<() => void>();
  return {
    roster,
    remote: {
      url: config.services_url,
      tokenForCall: (...call) => tokens.forCall(...call),
      tokenForInstance: (revision) => tokens.forInstance(revision),
      onRevoked(listener) {
        revocations.add(listener);
        return () => void revocations.delete(listener);
      },
    },
    listenerUrl: listener.url,
    async rotateKeys(dropOld) {
      await store.sandboxKeys.rotate({ dropOld });
      if (dropOld) for (const listener of revocations) listener();
    },
    forget: (org) => tokens.forget(org),
    close: () => listener.close().then(() => tokens.close()),
  };
}
