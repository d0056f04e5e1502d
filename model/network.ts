import { z } from "zod";
import { parseHostRule } from "./host-rules.ts";

const lowerCase = z.string().max(260).toLowerCase();

/** An entry of a function's `network.allow` or of an org's egress policy. */
export const NetworkRule = lowerCase.refine(
  (text) => parseHostRule(text) !== undefined,
  'must be a host ("api.example.com"), a wildcard ("*.example.com", "*") or a range ("10.0.0.0/16"), with or without ":port", and with no scheme or path',
);

const HOST_NAME = "[a-z0-9-]+(?:\\.[a-z0-9-]+)*";

export const HostName = lowerCase.regex(
  new RegExp(`^${HOST_NAME}$`),
  'must be a host name such as "api.example.com", with no scheme, port or path',
);

/** A host that an org's functions may claim, or with `*.` all those beneath it. */
export const HostGrant = lowerCase.regex(
  new RegExp(`^(?:\\*\\.)?${HOST_NAME}$`),
  'must be a host name such as "api.example.com" or "*.example.com"',
);

/** A URL that paths are added to. It comes out with no slash at its end. */
export const BaseUrl = z
  .url({ protocol: /^https?$/, error: "must be an http or https URL", abort: true })
  .max(1024)
  .refine(
    (text) => !/[?#]|^[^/]*\/\/[^/]*@/.test(text),
    "may have a path, but no user, password, query or fragment",
  )
  .overwrite((text) => (URL.parse(text)?.href ?? text).replace(/\/+$/, ""));
