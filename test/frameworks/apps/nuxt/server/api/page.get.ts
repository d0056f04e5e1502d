export default defineEventHandler((event) => ({
  greeting: event.context.cloudflare.env.GREETING,
  guest: getCookie(event, "guest") ?? "a stranger",
}));
