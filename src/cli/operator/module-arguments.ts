// A module's own flags. They follow `--` on the command line, and are then all that the module finds in `process.argv`.
import type { Command } from "commander";

/** A word that can only be meant as the module. */
const script = /^[^-].*\.[cm]?[jt]sx?$/;

/** Whether `process.argv` holds the module's arguments, and not keelson's. */
let isHandedOver = false;

/**
 * Takes the module's arguments off a command line, and leaves them in `process.argv` after its first two items.
 * Keelson's own are taken out of there, because a strict parser in the module would refuse them. Without `--` they stay,
 * because a module of the first release may read them.
 * Gives what is left for keelson to parse.
 */
export function handOverArguments(program: Command, argv: readonly string[]): string[] {
  const command = program.commands.find((each) => each.name() === argv[2]);
  const [first] = command?.registeredArguments ?? [];
  if (!command || first?.name() !== "module") return [...argv];

  const end = argv.includes("--") ? argv.indexOf("--") : argv.length;
  const [ours, theirs] = [argv.slice(0, end), argv.slice(end + 1)];
  isHandedOver = end < argv.length;
  const original = isHandedOver ? process.argv.splice(2, Infinity, ...theirs) : [];
  command
    .usage(`${command.usage()} [-- the module's flags]`)
    .showHelpAfterError("Add --help to see the usage. A module's own flags go after --.")
    .hook("preAction", () => {
      // In the first release `--` only ended the flags, so `keelson run -- operator.js` names the module.
      if (command.args.length > 0 || theirs.length !== 1 || !script.test(theirs[0] ?? "")) return;
      command.processedArgs[0] = theirs[0];
      process.argv.splice(2, Infinity, ...original);
      isHandedOver = false;
    });
  return ours;
}

/**
 * The module's arguments, for a command that passes them on to another process. They follow `--` there only if there
 * are some, so a bare `--` is passed on as an argument, which parsers take for the end of their flags.
 */
export function moduleArguments(): string[] {
  if (!isHandedOver) return [];
  return process.argv.length > 2 ? process.argv.slice(2) : ["--"];
}
