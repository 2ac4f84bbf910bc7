import { UsageError } from "../../core/errors.js";

let isBanned = false;

/**
 * From now on, every client of this process refuses whatever could change a cluster, other than a dry run. `keelson
 * plan` calls it before it loads a module, so that it also covers fleets, Leases, Events and the module's own clients.
 */
export function banWrites(): void {
  isBanned = true;
}

export function assertMayWrite(action: string): void {
  if (isBanned)
    throw new UsageError(
      `Cannot ${action}: keelson plan changes nothing. Only the writes of a run can be planned.`,
    );
}
