/** A listener's certificate, which is read again when its files change. */
import { X509Certificate } from "node:crypto";
import { readFileSync, unwatchFile, watchFile } from "node:fs";
import { createSecureContext, type SecureContextOptions } from "node:tls";
import { LoamsError, messageOf, systemCodeOf } from "../model/errors.ts";
import type { Logger } from "../model/log.ts";
import type { Config } from "./config.ts";

/** Polled, since a renewal often swaps a link further up the path. */
const LOOK_EVERY_MS = 1000;

export interface CertificateFiles extends Pick<Config, "tls_cert" | "tls_key"> {
  client_ca?: string | undefined;
  /** What the names of these settings start with. */
  prefix?: string;
}

export function readCertificate(files: CertificateFiles): SecureContextOptions | undefined {
  const { tls_cert, tls_key, client_ca, prefix = "" } = files;
  if (tls_cert === undefined && tls_key === undefined) return undefined;
  const ca = client_ca === undefined ? undefined : readAuthority(client_ca, `${prefix}client_ca`);
  try {
    if (tls_cert === undefined || tls_key === undefined) throw new Error("one needs the other");
    const certificate = { cert: readFileSync(tls_cert), key: readFileSync(tls_key), ca };
    createSecureContext(certificate);
    return certificate;
  } catch (error) {
    const problem = `${prefix}tls_cert and ${prefix}tls_key must be PEM files of a certificate chain and its unencrypted key`;
    throw new LoamsError("CONFIGURATION_ERROR", `${problem}: ${messageOf(error)}`);
  }
}

/** TLS would take any bytes, and then trust nobody. */
export function readAuthority(path: string, setting: string): Buffer {
  try {
    const pem = readFileSync(path);
    new X509Certificate(pem.toString());
    return pem;
  } catch (error) {
    const cause = `${path} can't be read as a certificate in PEM (${systemCodeOf(error)})`;
    throw new LoamsError("CONFIGURATION_ERROR", `${setting}: ${cause}`);
  }
}

/** Returns the way to stop. */
export function followCertificate(
  files: CertificateFiles,
  use: (certificate: SecureContextOptions) => void,
  logger: Logger,
): () => void {
  const about = { file: files.tls_cert };
  const renew = (): void => {
    try {
      use(readCertificate(files) ?? {});
      logger.info(about, "The certificate has been renewed");
    } catch (error) {
      logger.warn(
        { ...about, cause: messageOf(error) },
        "The certificate's files have changed, but the old one stays",
      );
    }
  };
  const paths = [files.tls_cert ?? [], files.tls_key ?? [], files.client_ca ?? []].flat();
  for (const path of paths) watchFile(path, { interval: LOOK_EVERY_MS, persistent: false }, renew);
  return () => {
    for (const path of paths) unwatchFile(path, renew);
  };
}
