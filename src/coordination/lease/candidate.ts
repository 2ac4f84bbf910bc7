import { formatMicroTime } from "../../core/clock.js";
import { ConflictError, NotFoundError } from "../../core/errors.js";
import type { ObjectMeta } from "../../core/object.js";
import type { Timing } from "../options.js";
import type { Setting } from "./setting.js";
import { within, type Lease } from "./store.js";

/** A version of a Lease, and when it runs out on our own clock. */
export interface Sighting {
  readonly lease: Lease;
  readonly expiresAt: number;
}

const releaseTries = 3;

export function holderOf(lease: Lease | undefined): string | undefined {
  const holder = lease?.spec?.holderIdentity;
  return holder === "" ? undefined : holder;
}

/** The holder's own duration counts, since its deadline was chosen to fit that. */
export function durationOf(lease: Lease, { leaseMs }: Timing): number {
  const seconds = lease.spec?.leaseDurationSeconds;
  return seconds ? seconds * 1000 : leaseMs;
}

/** Expiry counts from when we first saw a version. Its timestamps come from a clock that may be wrong. */
export function sight(lease: Lease, earlier: Sighting | undefined, { clock, timing }: Setting): Sighting {
  if (earlier?.lease.metadata.resourceVersion === lease.metadata.resourceVersion) return earlier;
  return { lease, expiresAt: clock.now() + durationOf(lease, timing) };
}

/** Writes Leases under one identity, in client-go's format. Fields that others set are kept. */
export class Candidate {
  readonly identity: string;
  readonly #setting: Setting;

  constructor(setting: Setting) {
    this.identity = setting.newIdentity();
    this.#setting = setting;
  }

  holds(lease: Lease | undefined): lease is Lease {
    return holderOf(lease) === this.identity;
  }

  create(metadata: ObjectMeta, signal?: AbortSignal): Promise<Lease> {
    const now = formatMicroTime(this.#setting.clock.date());
    const spec = { ...this.#claim(), acquireTime: now, renewTime: now, leaseTransitions: 0 };
    return this.#setting.store.create({ metadata, spec }, signal);
  }

  /** Acquires or renews, if the Lease is still at this version. */
  take(lease: Lease, signal?: AbortSignal): Promise<Lease> {
    const { clock, store } = this.#setting;
    const date = clock.date();
    // An update that changes nothing gets no new version, so others would not see it as a renewal.
    const isRepeat = formatMicroTime(date) === lease.spec?.renewTime;
    const renewTime = formatMicroTime(isRepeat ? new Date(date.getTime() + 1) : date);
    const takeover =
      holderOf(lease) === this.identity
        ? {}
        : { acquireTime: renewTime, leaseTransitions: (lease.spec?.leaseTransitions ?? 0) + 1 };
    return store.update(
      { ...lease, spec: { ...lease.spec, ...this.#claim(), ...takeover, renewTime } },
      signal,
    );
  }

  /** Gives the Lease as it then stands: renewed, another's, or `undefined` if it was deleted. */
  async renew(
    lease: Lease,
    signal: AbortSignal,
    onSlowPath: () => void,
    amend = (current: Lease) => current,
  ): Promise<Lease | undefined> {
    try {
      return await this.take(amend(lease), signal);
    } catch (error) {
      if (!(error instanceof ConflictError || error instanceof NotFoundError)) throw error;
    }
    onSlowPath();
    const current = await this.#setting.store.get(lease.metadata.name, signal);
    return this.holds(current) ? this.take(amend(current), signal) : current;
  }

  /** Empties the holder, if the Lease is still at this version. */
  vacate(lease: Lease, signal?: AbortSignal): Promise<Lease> {
    const now = formatMicroTime(this.#setting.clock.date());
    const vacant = { holderIdentity: "", leaseDurationSeconds: 1, acquireTime: now, renewTime: now };
    return this.#setting.store.update({ ...lease, spec: { ...lease.spec, ...vacant } }, signal);
  }

  /** Fetches a Lease and vacates it if it is ours, all within the time limit of one request. */
  release(name: string): Promise<void> {
    const { clock, store, timing } = this.#setting;
    return within(clock, timing.requestMs, undefined, async (signal) => {
      for (let tries = 1; ; tries++) {
        try {
          const lease = await store.get(name, signal);
          if (this.holds(lease)) await this.vacate(lease, signal);
          return;
        } catch (error) {
          if (tries === releaseTries || signal.aborted) throw error;
        }
      }
    });
  }

  #claim() {
    const leaseDurationSeconds = Math.ceil(this.#setting.timing.leaseMs / 1000);
    return { holderIdentity: this.identity, leaseDurationSeconds };
  }
}
