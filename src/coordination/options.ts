import type { Client } from "../client/client.js";
import type { Clock } from "../core/clock.js";
import { UsageError } from "../core/errors.js";
import type { Instruments } from "../core/instruments.js";
import type { Logger } from "../core/logger.js";
import { checkNumber } from "../core/options.js";
import type { TenureWork } from "../core/tenure.js";

/** What leader election and sharding have in common. */
export interface LeaseOptions {
  /**
   * Where the Leases live. If the namespace or a permission is missing, the replica logs that once and carries on when
   * it is fixed. Default: the pod's namespace, or that of the kubeconfig's context.
   */
  readonly namespace?: string | undefined;
  /** How long others wait for a silent holder, in milliseconds, rounded up to whole seconds. Default: 15,000. */
  readonly leaseMs?: number | undefined;
  /**
   * How long a holder goes on without a renewal. It must be less than `leaseMs`, and more than 1.2 times `retryMs`. One
   * Lease request may take half of this time, and at least a second. Default: 10,000.
   */
  readonly renewDeadlineMs?: number | undefined;
  /** The time between renewals, and between tries to acquire, in milliseconds. Default: 2,000. */
  readonly retryMs?: number | undefined;
}

/** What the manager supplies. */
export interface Coordination {
  readonly client: Client;
  readonly logger: Logger;
  readonly clock: Clock;
  readonly instruments: Instruments | undefined;
  /** Aborts to drain, release and resolve. */
  readonly signal: AbortSignal;
  readonly work: TenureWork;
}

export interface Timing {
  readonly leaseMs: number;
  readonly renewDeadlineMs: number;
  readonly retryMs: number;
  /** Short enough that a hung renewal leaves time for another. */
  readonly requestMs: number;
  /** From the deadline until another replica may take over: how long lost work is waited for. */
  readonly graceMs: number;
}

export const leaseOptionNames = ["name", "namespace", "leaseMs", "renewDeadlineMs", "retryMs"];

/** `leaseDurationSeconds` is an int32. */
const longestLeaseMs = (2 ** 31 - 1) * 1000;
const dnsLabel = "[a-z0-9]([a-z0-9-]*[a-z0-9])?";
const labelPattern = new RegExp(`^${dnsLabel}$`);
const subdomainPattern = new RegExp(`^${dnsLabel}(\\.${dnsLabel})*$`);

export function timingOf({
  leaseMs = 15_000,
  renewDeadlineMs = 10_000,
  retryMs = 2_000,
}: LeaseOptions): Timing {
  const requestMs = Math.max(renewDeadlineMs / 2, 1000);
  return { leaseMs, renewDeadlineMs, retryMs, requestMs, graceMs: leaseMs - renewDeadlineMs };
}

export function checkLeaseOptions(
  where: string,
  options: LeaseOptions & { readonly name: string },
  longestName: number,
): void {
  const { name, namespace } = options;
  if (!fits(name, subdomainPattern, longestName)) {
    throw new UsageError(
      `${where}: name must be at most ${longestName} lower-case letters, digits, "-" or ".", ` +
        `such as "my-operator", but is ${JSON.stringify(name)}.`,
    );
  }
  if (namespace !== undefined && !fits(namespace, labelPattern, 63)) {
    throw new UsageError(
      `${where}: namespace must be at most 63 lower-case letters, digits or "-", ` +
        `but is ${JSON.stringify(namespace)}. Leave it out to use the pod's own.`,
    );
  }
  for (const option of ["leaseMs", "renewDeadlineMs", "retryMs"] as const) {
    checkNumber(where, option, options[option], { min: 1 });
  }
  const { leaseMs, renewDeadlineMs, retryMs } = timingOf(options);
  if (leaseMs > longestLeaseMs) throw new UsageError(`${where}: leaseMs must be at most ${longestLeaseMs}.`);
  if (leaseMs <= renewDeadlineMs) {
    throw new UsageError(
      `${where}: leaseMs (${leaseMs}) must be greater than renewDeadlineMs (${renewDeadlineMs}), ` +
        `so that a holder stops before another replica takes over.`,
    );
  }
  if (renewDeadlineMs <= 1.2 * retryMs) {
    throw new UsageError(
      `${where}: renewDeadlineMs (${renewDeadlineMs}) must be greater than 1.2 times retryMs (${retryMs}), ` +
        `so that a renewal comes before the deadline.`,
    );
  }
}

function fits(value: unknown, pattern: RegExp, longest: number): boolean {
  return typeof value === "string" && value.length <= longest && pattern.test(value);
}
