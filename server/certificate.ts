/** The public listener's certificate, which is read again when its files change. */
import { readFileSync, unwatchFile, watchFile } from "node:fs";
import { createSecureContext, type SecureContextOptions } from "node:tls";
import { LoamsError, messageOf } from "../model/errors.ts";
import type { Logger } from "../model/log.ts";
import type { Config } from "./config.ts";

/** Polled, since a renewal often swaps a link further up the path. */
const LOOK_EVERY_MS = 1000;

type Files = Pick<Config, "tls_cert" | "tls_key">;

export function readCertificate({ tls_cert, tls_key }: Files): SecureContextOptions | undefined {
  if (tls_cert === undefined && tls_key === undefined) return undefined;
  try {
    if (tls_cert === undefined || tls_key === undefined) throw new Error("one needs the other");
    const certificate = { cert: readFileSync(tls_cert), key: readFileSync(tls_key) };
    createSecureContext(certificate);
    return certificate;
  } catch (error) {
    const problem = "tls_cert and tls_key must be PEM files of a certificate chain and its unencrypted key";
    throw new LoamsError("CONFIGURATION_ERROR", `${problem}: ${messageOf(error)}`);
  }
}

/** Returns the way to stop. */
export function followCertificate(
  files: Files,
  use: (certificate: SecureContextOptions) => void,
  logger: Logger,
): () => void {
  const renew = (): void => {
    try {
      use(readCertificate(files) ?? {});
      logger.info({}, "The certificate has been renewed");
    } catch (error) {
      logger.warn({ cause: messageOf(error) }, "The certificate's files have changed, but the old one stays");
    }
  };
  const paths = [files.tls_cert ?? [], files.tls_key ?? []].flat();
  for (const path of paths) watchFile(path, { interval: LOOK_EVERY_MS, persistent: false }, renew);
  return () => {
    for (const path of paths) unwatchFile(path, renew);
  };
}
