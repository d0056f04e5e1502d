/** Parsed JSON can take thirty times the memory of its text, and the time to match, so its values are counted first. */
import { LoamsError } from "../../model/errors.ts";

const MOST_VALUES = 200_000;
const VALUE_BYTES = 128;
const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE] = Buffer.from('"\\,[{');

/** About how much memory its values will take, beside their text. Throws if they are too many. */
export function weightOf(json: Uint8Array, subject: string): number {
  let values = 0;
  let isInString = false;
  for (let i = 0; i < json.length; i++) {
    const byte = json[i];
    if (byte === QUOTE) isInString = !isInString;
    else if (isInString) i += Number(byte === BACKSLASH);
    else if (byte === COMMA || byte === BRACKET || byte === BRACE) values += 1;
  }
  if (values > MOST_VALUES)
    throw new LoamsError("PAYLOAD_TOO_LARGE", `${subject} is over the limit of ${MOST_VALUES} JSON values`);
  return values * VALUE_BYTES;
}
