import { UsageError } from "../core/errors.js";

let reason: string | undefined;

/**
 * Makes `new Manager` throw while the command imports an operator's module. A module that made its own manager
 * would work on whatever cluster its environment names.
 */
export async function withoutManagers<T>(why: string, work: () => Promise<T>): Promise<T> {
  reason = why;
  try {
    return await work();
  } finally {
    reason = undefined;
  }
}

export function assertManagersAllowed(): void {
  if (reason) throw new UsageError(reason);
}
