import { z } from "zod";
import { SandboxKeyInfo } from "../../model/api.ts";
import { Client } from "../client.ts";
import { type Reporting, report, table } from "../terminal.ts";

const Keys = z.array(SandboxKeyInfo);

export async function list(options: Reporting): Promise<void> {
  report(options, await new Client().call(Keys, "GET", ["sandbox-keys"]), keyTable);
}

export async function rotate(options: Reporting & { dropOld?: boolean }): Promise<void> {
  const body = { drop_old: options.dropOld };
  report(options, await new Client().call(Keys, "POST", ["sandbox-keys", "rotate"], { body }), keyTable);
}

function keyTable(keys: SandboxKeyInfo[]): string {
  return table(
    ["ID", "CREATED", "STATE"],
    keys.map((it) => [
      it.id,
      it.created_at,
      it.verifies_until ? `verifies until ${it.verifies_until}` : "signs",
    ]),
  );
}
