import { survey } from "../../server/survey.ts";
import { awsFindings } from "../aws-findings.ts";
import { knativeFinding } from "../knative-findings.ts";
import { type Reporting, report, table } from "../terminal.ts";

export async function doctor(options: Reporting & { org?: string }): Promise<void> {
  const findings = (await Promise.all([survey(), awsFindings(options.org), knativeFinding()])).flat();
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
