import { execFileSync } from "node:child_process";
import { join } from "node:path";

/** Returns the paths of the two files. */
export function selfSigned(folder, names = "IP:127.0.0.1,DNS:rpc--shop--dev.localhost") {
  const [certificate, key] = [join(folder, "certificate.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test";
  const rest = ["-addext", `subjectAltName=${names}`, "-keyout", key, "-out", certificate];
  execFileSync("openssl", [...request.split(" "), ...rest], { stdio: "pipe" });
  return { certificate, key };
}
