import { z } from "zod";
import type { Entry } from "../../store/entry-rows.ts";
import { Attributes } from "./requests.ts";

/** An object's `details`. The checksums are in hexadecimal, by their numbers in the protocol. */
const Details = Attributes.extend({
  etag: z.string(),
  uploaded: z.number(),
  checksums: z.record(z.string(), z.string()),
});
export type Details = z.infer<typeof Details>;

/** An object without its bytes, as workerd's binding reads it. */
export type Head = Details & { name: string; version: string; size: number };

export function headOf({ key, id, size, details }: Entry): Head {
  return { name: key, version: id, size, ...Details.parse(JSON.parse(details)) };
}
