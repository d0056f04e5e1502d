/** Small ways to show one value. */
import type { VNode } from "preact";
import { Cell, useCell } from "../cell.ts";
import { dateAndTime, fromNow, share } from "../format.ts";

export type Tone = "good" | "bad" | "warn" | "busy" | "plain";

const TONES: Record<string, Tone> = {
  succeeded: "good",
  resolved: "good",
  ready: "good",
  added: "good",
  failed: "bad",
  rejected: "bad",
  interrupted: "bad",
  timed_out: "bad",
  removed: "bad",
  refused: "warn",
  missed: "warn",
  skipped: "warn",
  failing: "warn",
  pending: "busy",
  running: "busy",
  changed: "busy",
};

export function toneOf(state: string): Tone {
  return TONES[state] ?? "plain";
}

export function Badge({ text, tone = toneOf(text) }: { text: string; tone?: Tone }): VNode {
  return <span class={`badge ${tone}`}>{text.replace("_", " ")}</span>;
}

const clock = new Cell(0);
setInterval(() => clock.value++, 2000);

export function When({ time }: { time: string }): VNode {
  useCell(clock);
  return (
    <time dateTime={time} title={dateAndTime(time)}>
      {fromNow(time)}
    </time>
  );
}

/** How much of the wall time was CPU time. */
export function CpuShare({ cpuMs, wallMs }: { cpuMs: number; wallMs: number }): VNode {
  return (
    <span class="cpu-share">
      <span class="track">
        {cpuMs > 0 && <span class="cpu" style={{ width: `${Math.min(100, (100 * cpuMs) / wallMs)}%` }} />}
      </span>
      {share(cpuMs, wallMs)}
    </span>
  );
}
