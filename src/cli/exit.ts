import { Console } from "node:console";
import { toError } from "../core/errors.js";

export const exitCodes = { success: 0, failure: 1, badArguments: 2, found: 3 } as const;

/** Ends a command that has done its work, and has found what it was asked to fail on. */
export class FoundError extends Error {}

const bugs = [TypeError, RangeError, ReferenceError, SyntaxError];

/** Tells the person at the terminal, and leaves standard output to results. */
export function say(text: string): void {
  process.stderr.write(`${text}\n`);
}

/** Sends what an operator's module logs to standard error, so that it does not end up in a command's result. */
export function divertConsole(): void {
  globalThis.console = new Console(process.stderr);
}

/** Quotes a word of a command that the person will paste. */
export function forShell(word: string): string {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** A stack is shown only for a bug. */
export function explain(thrown: unknown): string {
  const error = toError(thrown);
  return bugs.some((type) => error instanceof type) ? (error.stack ?? error.message) : error.message;
}

/** Ends the process when the work is done, even if an operator's module has left a timer or a socket open. */
export async function exitWith(work: () => Promise<number>): Promise<never> {
  for (const stream of [process.stdout, process.stderr]) {
    stream.on("error", (error: NodeJS.ErrnoException) => {
      // The reader has had enough, as `head` does.
      if (error.code !== "EPIPE") throw error;
    });
  }
  const code = await work().catch((error: unknown) => {
    say(`error: ${explain(error)}`);
    return error instanceof FoundError ? exitCodes.found : exitCodes.failure;
  });
  for (const stream of [process.stdout, process.stderr]) await new Promise((done) => stream.write("", done));
  process.exit(code);
}
