/** Ends the run with one plain line of counts. In CI a skipped test fails it. */
export default class Tally {
  onTestRunEnd(modules) {
    const states = modules.flatMap((module) =>
      [...module.children.allTests()].map((test) => test.result().state),
    );
    const count = (state) => states.filter((it) => it === state).length;
    console.log(`${count("passed")} passed, ${count("failed")} failed, ${count("skipped")} skipped`);
    if (process.env.CI && count("skipped") > 0) process.exitCode = 1;
  }
}
