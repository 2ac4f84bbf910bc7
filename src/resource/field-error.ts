import { UsageError } from "../core/errors.js";

/** A schema says something that a CRD cannot. `path` is like `spec.ports[*].name`. */
export function fieldError(path: string, problem: string): UsageError {
  return new UsageError(`${path} ${problem}`);
}
