export default defineNuxtConfig({
  compatibilityDate: "2026-11-01",
  nitro: { preset: "cloudflare_module", cloudflare: { deployConfig: true, nodeCompat: true } },
  routeRules: { "/about": { prerender: true } },
});
