import { getCloudflareContext } from "@opennextjs/cloudflare";
import { cookies } from "next/headers";
import { redirect } from "next/navigation";
import { Waves } from "./waves.jsx";

async function sign(form) {
  "use server";
  const guest = String(form.get("guest"));
  await getCloudflareContext().env.GUESTS.put("latest", guest);
  const jar = await cookies();
  jar.set("guest", guest, { httpOnly: true });
  jar.set("signed", "yes", { expires: new Date("2100-01-01") });
  redirect("/");
}

export default async function Home() {
  const guest = (await cookies()).get("guest")?.value ?? "a stranger";
  return (
    <main>
      <h1>{getCloudflareContext().env.GREETING}</h1>
      <p>{`You are ${guest}`}</p>
      <Waves />
      <form action={sign}>
        <input name="guest" />
        <button type="submit">Sign</button>
      </form>
    </main>
  );
}
