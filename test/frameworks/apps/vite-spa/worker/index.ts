interface Env {
  GREETING: string;
  GUESTS: KVNamespace;
}

async function sign(request: Request, env: Env) {
  const guest = String((await request.formData()).get("guest"));
  await env.GUESTS.put("latest", guest);
  const headers = new Headers({ location: "/" });
  headers.append("set-cookie", `guest=${encodeURIComponent(guest)}; Path=/; HttpOnly`);
  headers.append("set-cookie", "signed=yes; Path=/; Expires=Fri, 01 Jan 2100 00:00:00 GMT");
  return new Response(null, { status: 303, headers });
}

export default {
  async fetch(request: Request, env: Env) {
    switch (`${request.method} ${new URL(request.url).pathname}`) {
      case "GET /api/page": {
        const guest = /\bguest=(\w+)/.exec(request.headers.get("cookie") ?? "")?.[1];
        return Response.json({ greeting: env.GREETING, guest: guest ?? "a stranger" });
      }
      case "GET /api/latest":
        return Response.json({ guest: await env.GUESTS.get("latest"), protocol: request.cf?.httpProtocol });
      case "POST /api/sign":
        return sign(request, env);
      default:
        return new Response("No such route", { status: 404 });
    }
  },
};
