import { Cron } from "croner";
import { messageOf } from "../errors.ts";

/** Gives the first tick after a time, if there is one. Times are in milliseconds since 1970. */
export type NextTick = (after: number) => number | undefined;

/** Cloudflare counts weekdays from 1 for Sunday, where others have 0. */
type Dialect = "cloudflare" | undefined;

/**
 * As in Vixie cron, a rule that names its hours and minutes fires once on the night the clocks go back, and straight
 * after the gap when they go forward. Any other follows the clock.
 */
export function ticksOf({
  cron,
  timezone,
  dialect,
}: {
  cron: string;
  timezone: string;
  dialect?: Dialect;
}): NextTick {
  const rule = new Cron(cron, {
    timezone,
    mode: "5-part",
    fixedTimeRule: "no-wildcard",
    sloppyRanges: true,
    alternativeWeekdays: dialect === "cloudflare",
  });
  return (after) => rule.nextRun(new Date(after))?.getTime();
}

/** The library searches until the year 10000, which from today takes 0.2 s. Days and weekdays repeat every 28 years. */
const LATE = Date.UTC(9970, 0);

export function cronProblem(cron: string, dialect?: Dialect): string | undefined {
  // The library would take a text with a colon for one date.
  if (!/^(?:@[a-z]+|[\w*?,/#+-]+(?:\s+[\w*?,/#+-]+){4})$/i.test(cron.trim()))
    return 'must have five fields, for minute, hour, day, month and weekday, as in "30 2 * * MON-FRI"';
  try {
    return ticksOf({ cron, timezone: "UTC", dialect })(LATE) ? undefined : "names a day that never comes";
  } catch (error) {
    return messageOf(error).replace(/^Cron\w*: /, "");
  }
}

export function isTimeZone(timeZone: string): boolean {
  try {
    return /^[A-Z]/.test(new Intl.DateTimeFormat("en", { timeZone }).resolvedOptions().timeZone);
  } catch {
    return false;
  }
}
