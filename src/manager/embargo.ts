import { UsageError } from "../core/errors.js";

let reason: string | undefined;

/** A module that made a manager while the command imports it would work on whatever cluster its environment names. */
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
