// A module's own flags. They follow `--` on the command line, and are all that the module finds in `process.argv`.
import type { Command } from "commander";

/** A word that can only be meant as the module. */
const script = /^[^-].*\.[cm]?[jt]sx?$/;

/**
 * Takes the module's arguments off a command line, and leaves them in `process.argv` after its first two items.
 * Keelson's own are always taken out of there, because a strict parser in the module would refuse them.
 * Gives what is left for keelson to parse.
 */
export function handOverArguments(program: Command, argv: readonly string[]): string[] {
  const command = program.commands.find((each) => each.name() === argv[2]);
  const [first] = command?.registeredArguments ?? [];
  if (!command || first?.name() !== "module") return [...argv];

  const end = argv.includes("--") ? argv.indexOf("--") : argv.length;
  const [ours, theirs] = [argv.slice(0, end), argv.slice(end + 1)];
  process.argv.splice(2, Infinity, ...theirs);
  command
    .usage(`${command.usage()} [-- the module's flags]`)
    .showHelpAfterError("Add --help to see the usage. A module's own flags go after --.")
    .hook("preAction", () => {
      // In the first release `--` only ended the flags, so `keelson run -- operator.js` names the module.
      if (command.args.length > 0 || theirs.length !== 1 || !script.test(theirs[0] ?? "")) return;
      command.processedArgs[0] = process.argv.pop();
    });
  return ours;
}

/** The module's arguments, for a command that passes them on to another process. */
export function moduleArguments(): string[] {
  return process.argv.slice(2);
}
