import { z } from "zod";
import { KIB, LIMITS } from "./limits.ts";

/** Says who published an event. It comes from the credential, and replaces any that was sent. */
export const PUBLISHER_ATTRIBUTE = "loamspublisher";

const Text = z.string().regex(/^[^\p{Cc}\p{Cs}]*$/u, "must hold no control character or half of a pair");
const Time = z.iso.datetime({ offset: true });
const Value = z.union(
  [Text, z.int32(), z.boolean()],
  "must be a line of text, a 32-bit integer or a boolean",
);

/** The context attributes of CloudEvents 1.0, with any extensions. */
export const Attributes = z
  .object({
    specversion: z.literal("1.0"),
    id: Text.min(1),
    source: Text.min(1),
    type: Text.min(1),
    subject: Text.optional(),
    dataschema: Text.optional(),
    datacontenttype: z
      .string()
      .regex(/^[\w.+-]+\/[\w.+-]+(?: *;[ -~]*)?$/, 'must be a media type, such as "application/json"')
      .optional(),
    time: Text.refine(
      (text) => Time.safeParse(text.toUpperCase()).success,
      'must be an RFC 3339 time, such as "2030-01-31T12:00:00Z"',
    ).optional(),
  })
  .catchall(Value)
  .superRefine((attributes, context) => {
    const names = Object.keys(attributes);
    if (
      names.length > LIMITS.eventAttributes ||
      Buffer.byteLength(JSON.stringify(attributes)) > LIMITS.eventAttributeBytes
    ) {
      const limit = `${LIMITS.eventAttributes} attributes, of ${LIMITS.eventAttributeBytes / KIB} KiB together`;
      return context.addIssue({ code: "custom", message: `may have ${limit}; move some into its data` });
    }
    for (const name of names.filter((it) => !/^[a-z0-9]+$/.test(it) || it === "data")) {
      const message = 'an attribute\'s name must be lower-case letters and digits, and not "data"';
      context.addIssue({ code: "custom", path: [name], message });
    }
  });
export type Attributes = z.infer<typeof Attributes>;

/** The data stays the bytes that were published, so that no number in it is rounded. */
export interface CloudEvent {
  readonly attributes: Attributes;
  readonly data: Uint8Array | undefined;
}
