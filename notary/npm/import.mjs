// Loads the package named by the first argument, both ways that a program
// could: a package may give different code to import and to require.
// The other arguments are the files of its commands.
import { existsSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { resolve as absolute } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const require = createRequire(`${process.cwd()}/`);
const given = String(process.argv[1]);
// Without the slash, a package such as "buffer" would resolve to Node's own module.
const name = isBuiltin(given) ? `${given}/` : given;

/** @type {Set<string>} */
const entries = new Set();
for (const resolve of [
  () => require.resolve(name),
  () => fileURLToPath(import.meta.resolve(name)),
]) {
  try {
    entries.add(resolve());
  } catch {
    // It has no entry point of this kind: it may hold only types, commands or subpaths.
  }
}
const commands = process.argv.slice(2).map((file) => absolute("node_modules", given, file));
/** @param {string} entry */
const isCommand = (entry) => commands.includes(entry);
for (const entry of [...entries].sort((a, b) => Number(isCommand(a)) - Number(isCommand(b)))) {
  // A command may print its usage and fail. Whether it gets going is judged when it is started as one.
  if (isCommand(entry)) process.on("exit", () => (process.exitCode = 0));
  if (entry.endsWith(".json") || entry.endsWith(".node")) require(entry);
  else if (entry.endsWith(".css")) requireUnlessStyles(entry);
  else if (!entry.endsWith("/") && existsSync(entry)) await import(pathToFileURL(entry).href);
}

/**
 * require runs a file of any name as JavaScript, so a syntax error only means that it is a real style sheet.
 * @param {string} entry
 */
function requireUnlessStyles(entry) {
  try {
    require(entry);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
}

// Work that the import started gets time to be observed, but a repeating timer must not cause a timeout.
setTimeout(() => process.exit(), 2000).unref();
