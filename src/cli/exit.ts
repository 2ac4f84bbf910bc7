import { toError } from "../core/errors.js";

export const exitCodes = { success: 0, failure: 1, badArguments: 2 } as const;

const bugs = [TypeError, RangeError, ReferenceError, SyntaxError];

/** Tells the person at the terminal, and leaves standard output to results. */
export function say(text: string): void {
  process.stderr.write(`${text}\n`);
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
    return exitCodes.failure;
  });
  for (const stream of [process.stdout, process.stderr]) await new Promise((done) => stream.write("", done));
  process.exit(code);
}
