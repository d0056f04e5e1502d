/** What workerd's R2 binding asks. It writes 64-bit numbers as strings. */
import { z } from "zod";
import { BUCKET_LIMITS } from "../../model/stores.ts";

const Count = z.coerce.number().min(0);
const text = z.string().optional();

const Etags = z.array(
  z.object({ type: z.enum(["strong", "weak", "wildcard"]), value: z.string().default("") }),
);

const Condition = z.object({
  etagMatches: Etags.optional(),
  etagDoesNotMatch: Etags.optional(),
  uploadedBefore: Count.optional(),
  uploadedAfter: Count.optional(),
  secondsGranularity: z.boolean().optional(),
});
export type Condition = z.infer<typeof Condition>;

/** As they are given, stored and given back. */
export const Attributes = z.object({
  customFields: z.array(z.object({ k: z.string().default(""), v: z.string().default("") })).default([]),
  httpFields: z
    .object({
      contentType: text,
      contentLanguage: text,
      contentDisposition: text,
      contentEncoding: text,
      cacheControl: text,
      cacheExpiry: z
        .string()
        .regex(/^\d{1,19}$/, "must be a date after 1970")
        .optional(),
    })
    .default({}),
  storageClass: text,
});
export type Attributes = z.infer<typeof Attributes>;

const keyed = { object: z.string().default("") };
const ssec = z.object({}).optional();
const ofUpload = { ...keyed, uploadId: z.string().default("") };
const PartNumber = z.int().min(1).max(BUCKET_LIMITS.parts);

function request<Method extends string, Shape extends z.ZodRawShape>(method: Method, shape: Shape) {
  return z.object({ method: z.literal(method), ...shape });
}

export const ReadRequest = z.discriminatedUnion("method", [
  request("head", keyed),
  request("get", {
    ...keyed,
    ssec,
    rangeHeader: text,
    range: z
      .object({ offset: Count.optional(), length: Count.optional(), suffix: Count.optional() })
      .optional(),
    onlyIf: Condition.optional(),
  }),
  request("list", {
    cursor: text,
    delimiter: text,
    startAfter: text,
    prefix: z.string().default(""),
    limit: z.int().default(BUCKET_LIMITS.keysPerList),
    /** 0 is the HTTP metadata, and 1 the custom. */
    include: z.array(z.int()).default([]),
  }),
]);

export const WriteRequest = z.discriminatedUnion("method", [
  request("put", {
    ...keyed,
    ...Attributes.shape,
    ssec,
    sha1: text,
    sha256: text,
    sha384: text,
    sha512: text,
    md5: z
      .string()
      .transform((base64) => Buffer.from(base64, "base64").toString("hex"))
      .optional(),
    onlyIf: Condition.optional(),
  }),
  request("delete", { ...keyed, objects: z.array(z.string()).optional() }),
  request("createMultipartUpload", { ...keyed, ...Attributes.shape, ssec }),
  request("uploadPart", { ...ofUpload, ssec, partNumber: PartNumber }),
  request("completeMultipartUpload", {
    ...ofUpload,
    parts: z.array(z.object({ part: PartNumber, etag: z.string() })),
  }),
  request("abortMultipartUpload", ofUpload),
]);

type Any = z.infer<typeof ReadRequest | typeof WriteRequest>;
export type Asked<Method extends Any["method"]> = Extract<Any, { method: Method }>;
