import { isAsyncFunction } from "node:util/types";
import { UsageError } from "./errors.js";

/** What every call that waits takes. */
export interface CallOptions {
  /** Ends the wait, and the call rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
}

/** Refuses unknown options by name: a misspelt `labels` would otherwise select the whole cluster. */
export function checkOptions(where: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw new UsageError(`${where}: expected an options object with some of: ${known.join(", ")}.`);
  }
  for (const name of Object.keys(options)) {
    if (known.includes(name)) continue;
    throw new UsageError(`${where}: unknown option "${name}". The options are: ${known.join(", ")}.`);
  }
}

/** Accepts `undefined`, which stands for the default. */
export function checkNumber(
  where: string,
  name: string,
  value: unknown,
  { min = 0, integer = false }: { min?: number; integer?: boolean } = {},
): void {
  if (value === undefined) return;
  const isNumber = typeof value === "number";
  if (isNumber && value >= min && (integer ? Number.isInteger(value) : Number.isFinite(value))) return;
  throw new UsageError(
    `${where}: ${name} must be a ${integer ? "whole" : "finite"} number of at least ${min}, ` +
      `but is ${isNumber ? value : `of type ${typeof value}`}.`,
  );
}

/** Accepts `undefined`, which stands for the default. */
export function checkBoolean(where: string, name: string, value: unknown): void {
  if (value === undefined || typeof value === "boolean") return;
  throw new UsageError(`${where}: ${name} must be true or false.`);
}

/** Accepts `undefined`. The usual mistake is to pass the AbortController. */
export function checkSignal(signal: unknown): void {
  if (signal === undefined || signal instanceof EventTarget) return;
  throw new UsageError("signal must be an AbortSignal, such as an AbortController's signal.");
}

export function checkFunction(where: string, name: string, value: unknown): void {
  if (typeof value !== "function") throw new UsageError(`${where}: ${name} must be a function.`);
}

/** For callbacks whose result is used at once. A promise would pass for true, or for no value at all. */
export function checkSyncFunction(where: string, name: string, value: unknown): void {
  checkFunction(where, name, value);
  if (isAsyncFunction(value)) throw new UsageError(`${where}: ${name} cannot be async.`);
}
