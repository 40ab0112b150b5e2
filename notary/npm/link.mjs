// Links the commands of the installed packages, as npm does between the preinstall
// and the install scripts. The arguments are pairs of a link and its target.
import { chmodSync, lstatSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, relative } from "node:path";

/** @param {string} path */
const exists = (path) => lstatSync(path, { throwIfNoEntry: false }) !== undefined;

for (let i = 1; i < process.argv.length; i += 2) {
  const link = String(process.argv[i]);
  const target = String(process.argv[i + 1]);
  if (!exists(target)) continue;
  mkdirSync(dirname(link), { recursive: true });
  if (!exists(link)) symlinkSync(relative(dirname(link), target), link);
  chmodSync(target, 0o755);
  if (!lstatSync(target).isFile()) continue;
  const content = readFileSync(target);
  const lineEnd = content.indexOf("\n");
  if (content.toString("latin1", 0, 2) === "#!" && content[lineEnd - 1] === 0x0d) {
    // A Windows line end would become part of the interpreter's name.
    const shebang = content.subarray(0, lineEnd - 1);
    writeFileSync(target, Buffer.concat([shebang, content.subarray(lineEnd)]));
  }
}
