export default defineEventHandler(async ({ context }) => ({
  guest: await context.cloudflare.env.GUESTS.get("latest"),
  protocol: context.cf?.httpProtocol,
}));
