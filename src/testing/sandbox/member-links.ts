/*
 * An operator's connections to a sandbox's members, which its fleet opens and closes as controllers need them.
 *
 * In production a probe takes many seconds to tell an outage from a slow answer. Shorter deadlines would invent outages
 * on a busy machine. But the relay knows the truth, so the probe keeps its timings, and its waits are cut short only
 * while its verdict differs from the relay's. The verdict is still that of real requests.
 */
import type { Fleet } from "../../cluster/fleet.js";
import { type Link, probe } from "../../cluster/link.js";
import type { Member } from "../../cluster/member.js";
import { ignore } from "../../core/async.js";
import { type Clock, pause, systemClock } from "../../core/clock.js";
import type { MemberSite } from "./surroundings.js";

const lookEveryMs = 20;

/** Records the writes and refusals of each connection that the fleet will make, and keeps its health up to date. */
export function followLinks(fleet: Fleet, sites: readonly MemberSite[], crashed: AbortSignal): void {
  fleet.onChange(({ member, previousLabels }) => {
    const site = sites.find(({ name }) => name === member.id);
    if (site && !previousLabels && !member.obstacle) followMember(member, site, crashed);
  });
}

export function expectedHealth({ relay }: Pick<MemberSite, "relay">): Link["health"] {
  return relay.isDown ? "unreachable" : "healthy";
}

function followMember(member: Member, site: MemberSite, crashed: AbortSignal): void {
  member.tap = () => {
    // Only the link gets this clock, so no timer of a controller is ever cut short.
    const clock = new HurriedClock(member.env.clock);
    const opened = (link: Link) => {
      link.client.observeWrites(site.journal.observer("operator"));
      if (site.account) link.client.env.instruments.subscribe(site.account.instruments);
      if (crashed.aborted) link.client.close().catch(ignore);
      void hurryProbe(link, clock, site, () => member.link === link && !crashed.aborted);
    };
    return { clock, opened };
  };
}

async function hurryProbe(link: Link, clock: HurriedClock, site: MemberSite, isOpen: () => boolean) {
  while (isOpen()) {
    const expected = expectedHealth(site);
    if (link.health !== expected && (expected === "unreachable" || link.health === "unreachable")) {
      link.doubt();
      clock.fire((ms) => ms <= probe.leastGapMs || (expected === "unreachable" && ms === probe.timeoutMs));
    }
    await pause(systemClock, lookEveryMs);
  }
}

/** A clock whose timers can be made to fire early. */
class HurriedClock implements Clock {
  readonly #base: Clock;
  readonly #timers = new Set<{ readonly ms: number; readonly fire: () => void }>();

  constructor(base: Clock) {
    this.#base = base;
  }

  now(): number {
    return this.#base.now();
  }

  date(): Date {
    return this.#base.date();
  }

  random(): number {
    return this.#base.random();
  }

  after(ms: number, callback: () => void): () => void {
    const cancel = () => {
      this.#timers.delete(timer);
      cancelBase();
    };
    const fire = () => {
      cancel();
      callback();
    };
    const timer = { ms, fire };
    const cancelBase = this.#base.after(ms, fire);
    this.#timers.add(timer);
    return cancel;
  }

  /** Fires the timers that were set for certain lengths. */
  fire(isChosen: (ms: number) => boolean): void {
    for (const timer of [...this.#timers]) if (isChosen(timer.ms) && this.#timers.has(timer)) timer.fire();
  }
}
