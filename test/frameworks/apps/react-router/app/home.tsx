import { env } from "cloudflare:workers";
import { useState } from "react";
import { Form, redirect } from "react-router";
import type { Route } from "./+types/home";

export function loader({ request }: Route.LoaderArgs) {
  const guest = /\bguest=(\w+)/.exec(request.headers.get("cookie") ?? "")?.[1];
  return { greeting: env.GREETING, guest: guest ?? "a stranger" };
}

export async function action({ request }: Route.ActionArgs) {
  const guest = String((await request.formData()).get("guest"));
  await env.GUESTS.put("latest", guest);
  const headers = new Headers();
  headers.append("set-cookie", `guest=${encodeURIComponent(guest)}; Path=/; HttpOnly`);
  headers.append("set-cookie", "signed=yes; Path=/; Expires=Fri, 01 Jan 2100 00:00:00 GMT");
  return redirect("/", { status: 303, headers });
}

export default function Home({ loaderData }: Route.ComponentProps) {
  const [waves, setWaves] = useState(0);
  return (
    <main>
      <h1>{loaderData.greeting}</h1>
      <p>{`You are ${loaderData.guest}`}</p>
      <button type="button" onClick={() => setWaves(waves + 1)}>{`Waves: ${waves}`}</button>
      <Form method="post">
        <input name="guest" />
        <button type="submit">Sign</button>
      </Form>
    </main>
  );
}
