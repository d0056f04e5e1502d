import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { atEnd } from "../support/cleanup.ts";
import { install } from "./install.ts";

export async function launchChromium() {
  const { chromium } = createRequire(join(await install(), "package.json"))("playwright-core");
  const browser = await chromium.launch({
    executablePath: chromiumPath(),
    // Playwright itself switches off updates, sync and background networking.
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
  atEnd(() => browser.close());
  return browser;
}

function chromiumPath() {
  try {
    return execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  } catch {
    throw new Error("chromium is not on the PATH. scripts/install-tools.sh installs it.");
  }
}

/** What a browser with no scripts would send for the page's form, with its one field filled in. */
export async function submissionOf(html, guest) {
  const attribute = (tag, name) => new RegExp(` ${name}="([^"]*)"`, "i").exec(tag)?.[1];
  const [form] = /<form[^>]*>/.exec(html);
  const fields =
    attribute(form, "enctype") === "multipart/form-data" ? new FormData() : new URLSearchParams();
  for (const [input] of html.matchAll(/<input[^>]*type="hidden"[^>]*>/g)) {
    fields.append(attribute(input, "name"), attribute(input, "value") ?? "");
  }
  fields.append("guest", guest);
  const encoded = new Response(fields);
  return {
    path: attribute(form, "action") || "/",
    method: "POST",
    headers: { accept: "text/html", "content-type": encoded.headers.get("content-type") },
    body: Buffer.from(await encoded.arrayBuffer()),
  };
}
