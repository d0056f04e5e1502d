/**
 * The bundle's chunks import each other some 700 times as a server starts. For each import Node would look for the file,
 * its real path and its package, which is a sixth of that start. They all lie in this folder, so it need not.
 */
const FOLDER = new URL(".", import.meta.url).href;

process.getBuiltinModule("node:module").registerHooks({
  resolve: (specifier, context, next) =>
    specifier.startsWith("./chunk-") && context.parentURL?.startsWith(FOLDER)
      ? { url: FOLDER + specifier.slice(2), format: "module", shortCircuit: true }
      : next(specifier, context),
});
