import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { scratch, write } from "./cleanup.ts";

/** Returns the paths of the two files. */
export function selfSigned(folder, names = "IP:127.0.0.1,DNS:rpc--shop--dev.localhost") {
  const [certificate, key] = [join(folder, "certificate.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test";
  const rest = ["-addext", `subjectAltName=${names}`, "-keyout", key, "-out", certificate];
  execFileSync("openssl", [...request.split(" "), ...rest], { stdio: "pipe" });
  return { certificate, key };
}

/** An authority of the test's own. `issue` takes lines for OpenSSL's section of names, such as `URI.1=…`. */
export function authority() {
  const folder = scratch();
  const openssl = (words) => execFileSync("openssl", words.split(" "), { cwd: folder, stdio: "pipe" });
  const read = (name) => readFileSync(join(folder, name), "utf8");
  const newKey = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
  openssl(`req -x509 ${newKey} -days 2 -subj /CN=${basename(folder)} -keyout ca.key -out ca.pem`);
  const issue = (...names) => {
    write(folder, { extensions: ["subjectAltName=@names", "[names]", ...names].join("\n") });
    openssl(`req ${newKey} -subj /CN=leaf -keyout key.pem -out request.pem`);
    openssl("x509 -req -in request.pem -CA ca.pem -CAkey ca.key -days 1 -extfile extensions -out cert.pem");
    return { cert: read("cert.pem"), key: read("key.pem") };
  };
  return { ca: read("ca.pem"), issue };
}
