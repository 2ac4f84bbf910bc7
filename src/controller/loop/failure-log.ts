import type { Env } from "../../core/env.js";
import type { Run } from "./run.js";

const windowMs = 30_000;
/** The lines that a window allows for the first failures of each namespace, and for all repeated ones together. */
const linesPerWindow = 100;
const mostExamples = 5;
const longestExample = 200;

/**
 * Logs a controller's failed runs. When thousands of objects fail at once, a line for each retry would bury
 * everything else, so those past an allowance go to the debug level and are summed up in one line.
 */
export class FailureLog {
  readonly #env: Env;
  readonly #controller: string;
  #windowEndsAt = -Infinity;
  #repeats = 0;
  readonly #firstsByNamespace = new Map<string | undefined, number>();
  #omitted = 0;
  readonly #omittedKeys = new Set<string>();
  /** For the first few messages among the omitted, an object that failed with it. */
  readonly #examples = new Map<string, string>();
  #cancelSummary: (() => void) | undefined;

  constructor(env: Env, controller: string) {
    this.#env = env;
    this.#controller = controller;
  }

  write(run: Run, fields: { readonly err: Error | undefined }, message: string): void {
    if (this.#isAllowed(run)) {
      run.log.error(fields, message);
      return;
    }
    run.log.debug(fields, message);
    this.#omitted++;
    this.#omittedKeys.add(run.key);
    if (this.#examples.size < mostExamples)
      this.#examples.set(fields.err?.message.slice(0, longestExample) ?? "", run.key);
    const { clock } = this.#env;
    this.#cancelSummary ??= clock.after(this.#windowEndsAt - clock.now(), () => this.flush());
  }

  /** Logs the summary of what has been omitted so far. */
  flush(): void {
    this.#cancelSummary?.();
    this.#cancelSummary = undefined;
    if (this.#omitted === 0) return;
    const [runs, objects] = [this.#omitted, this.#omittedKeys.size];
    const examples = [...this.#examples].map(([message, key]) => `${key}: ${message}`);
    this.#omitted = 0;
    this.#omittedKeys.clear();
    this.#examples.clear();
    this.#env.logger.error(
      { controller: this.#controller, runs, objects, examples },
      `${runs} more runs of ${objects} objects failed in the last ${windowMs / 1000} s. The debug level shows each`,
    );
  }

  #isAllowed({ failures, ref: { namespace } }: Run): boolean {
    const now = this.#env.clock.now();
    if (now >= this.#windowEndsAt) {
      this.flush();
      this.#windowEndsAt = now + windowMs;
      this.#repeats = 0;
      this.#firstsByNamespace.clear();
    }
    if (failures > 0) return ++this.#repeats <= linesPerWindow;
    const firsts = (this.#firstsByNamespace.get(namespace) ?? 0) + 1;
    this.#firstsByNamespace.set(namespace, firsts);
    return firsts <= linesPerWindow;
  }
}
