import cloudflare from "@astrojs/cloudflare";
import { defineConfig } from "astro/config";

export default defineConfig({
  output: "server",
  // Prerendering would otherwise open a debugger on a fixed port.
  adapter: cloudflare({ inspectorPort: false }),
  build: { inlineStylesheets: "never" },
});
