import { open } from "node:fs/promises";
import { restoreStore } from "../store/store.ts";
import type { Config } from "./config.ts";

/** Fills the store that `config` names from a backup file. */
export async function restoreInto(config: Config, file: string): Promise<void> {
  const backup = (await open(file)).createReadStream();
  await restoreStore(config.data, backup, file).finally(() => backup.destroy());
}
