export default defineEventHandler(async (event) => {
  const { guest } = await readBody(event);
  await event.context.cloudflare.env.GUESTS.put("latest", guest);
  setCookie(event, "guest", guest, { httpOnly: true });
  setCookie(event, "signed", "yes", { expires: new Date("2100-01-01") });
  return sendRedirect(event, "/", 303);
});
