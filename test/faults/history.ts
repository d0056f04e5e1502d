/** What the checks read. Times are of the machine's clock, as those of usage records are. */
export function emptyHistory() {
  return {
    calls: [],
    /** By call, the times at which the witness heard from it. */
    runs: new Map(),
    records: [],
    /** When a server that was killed had last been seen at work, and when it was dead. */
    kills: [],
    /** Stretches of time in which calls and changes may fail. */
    excuses: [],
    changes: [],
    /** By the call that wrote it, what is there at the end. */
    stored: new Map(),
    /** The calls whose events have been delivered. */
    events: new Set(),
    leftovers: [],
    /** Servers that ended unasked or badly, or lost their sandbox. */
    mishaps: [],
  };
}
