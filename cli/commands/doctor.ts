import { survey } from "../../server/survey.ts";
import { type Reporting, report, table } from "../terminal.ts";

export async function doctor(options: Reporting): Promise<void> {
  const findings = await survey();
  report(options, findings, (all) =>
    table(
      [],
      all.flatMap(({ name, ok, required, detail, remedy }) => [
        [ok ? "ok" : required ? "MISSING" : "missing", name, detail],
        ...(remedy ? [["", "", `To get it, ${remedy}`]] : []),
      ]),
    ),
  );
  if (findings.some(({ ok, required }) => required && !ok)) process.exitCode = 1;
}
