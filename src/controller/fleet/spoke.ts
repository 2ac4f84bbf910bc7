/*
 * One controller's entries in one other cluster than that of its objects. They are opened when a run first needs the
 * cluster, and closed when no key depends on it any more. Its informers and its connection are shared with every other
 * controller that uses the cluster.
 *
 * Nothing here may hold up a key that does not use this cluster:
 *
 * - No tenure waits for these informers. A run waits for the list that it needs, briefly, and then ends.
 * - A run whose call takes long gives its worker back. Only so many may wait like that, and the others end at once.
 * - Once the cluster is known to be unreachable, every call ends at once.
 *
 * A run that ended in one of these ways is woken when it is worth trying again.
 */
import type { SharedInformer } from "../../cache/shared-informer.js";
import type { WatchHealth } from "../../cache/watch/watch-health.js";
import { type Link, slowMs } from "../../cluster/link.js";
import type { Member, MemberConnection } from "../../cluster/member.js";
import { abortable, ignore, LinkedAbort, settlesWithin } from "../../core/async.js";
import { ForbiddenError, KindNotServedError, toError } from "../../core/errors.js";
import { describeKind, groupOf, type Kind } from "../../core/kind.js";
import type { Logger } from "../../core/logger.js";
import type { Definition } from "../define/definition.js";
import type { Loop } from "../loop/loop.js";
import { lateSyncMs, type Run } from "../loop/run.js";
import { runIn, type RunInCluster } from "../loop/run-in-cluster.js";
import type { FleetWiring, Wiring } from "../loop/wiring.js";
import { LiveViews } from "../view/live-view.js";
import { OutdatedCrds } from "../view/outdated-crds.js";
import { ClusterEntries } from "../wake/cluster-entries.js";
import { type DeclaredKind, DeclaredKinds, isSameKind } from "../wake/declared-kinds.js";
import { Router, type RouterOptions } from "../wake/router.js";

/** The parts of a running controller that its spokes work with. */
export interface Hub {
  readonly definition: Definition;
  readonly wiring: Wiring;
  readonly views: LiveViews;
  readonly loop: Loop;
  readonly routing: RouterOptions;
  readonly log: Logger;
}

interface SpokeOptions {
  readonly member: Member;
  readonly homeName: string;
  /** Called when the last key has stopped depending on the cluster. */
  readonly onUnused: () => void;
}

/** For how long a kind must have been missing before a cluster counts as having no children of it. */
const missingForGoodMs = 3000;

export class Spoke {
  readonly views: LiveViews;
  readonly #hub: Hub;
  readonly #options: SpokeOptions;
  readonly #connection: MemberConnection;
  readonly #entries: ClusterEntries;
  readonly #ending = new LinkedAbort();
  readonly #stopListening: () => void;
  /** The keys that depend on the cluster. */
  readonly #keys = new Set<string>();
  /** The runs that have given their worker back to wait for it, each with its number of such calls. */
  readonly #parked = new Map<Run, number>();
  /** The keys that were turned away because too many were waiting. */
  readonly #turnedAway = new Set<string>();
  /** For each entry that could not be read, the keys to wake once it can. */
  readonly #waiting = new Map<DeclaredKind, Map<string, number>>();
  /** How many calls have been under way for long. While there is one, others give their worker back from the start. */
  #slowCalls = 0;
  #closing: Promise<void> | undefined;

  constructor(hub: Hub, { fleet, identity, homeNamespaces }: FleetWiring, options: SpokeOptions) {
    const { definition, views: home, loop } = hub;
    const { member, homeName } = options;
    this.#hub = hub;
    this.#options = options;
    this.#connection = member.connect(identity);
    const { cluster, link } = this.#connection;
    const namespaces = member === fleet.home ? homeNamespaces : fleet.options.namespace;
    const wiring = { ...hub.wiring, cluster, namespaces, gate: undefined };
    const log = hub.log.child({ cluster: member.id });
    const kinds = new DeclaredKinds(
      definition.name,
      home.kinds.subject,
      member === fleet.home ? "home." : "fleet.",
    );
    this.views = new LiveViews(kinds, home.echoes, new OutdatedCrds(cluster, wiring.env.clock, log), home);
    const router = new Router({ ...hub.routing, log, away: { cluster: member.id, homeName } });
    const ending = this.#ending.signal;
    this.#entries = new ClusterEntries({ wiring, views: this.views, router, loop, log, ending });
    let wasUnreachable = link.health === "unreachable";
    this.#stopListening = link.onNews(() => {
      if (wasUnreachable !== (link.health === "unreachable")) this.wakeAll();
      wasUnreachable = link.health === "unreachable";
    });
    try {
      for (const declaration of definition.away) this.#entries.declare(declaration);
    } catch (error) {
      void this.close();
      throw error;
    }
  }

  get link(): Link {
    return this.#connection.link;
  }

  /** Makes a key depend on the cluster. The function returned ends that. */
  add(key: string): () => void {
    this.#keys.add(key);
    return () => {
      this.#keys.delete(key);
      this.#turnedAway.delete(key);
      for (const keys of this.#waiting.values()) keys.delete(key);
      if (this.#keys.size === 0) this.#options.onUnused();
    };
  }

  wakeAll(): void {
    for (const key of this.#keys) this.#wake(key);
  }

  visit(run: Run): RunInCluster {
    return runIn(run, this.#options.member, this.#connection.cluster.client, this.link.usable);
  }

  /** Does a part of a run's work in this cluster. `there` is what `visit` gave for the run. */
  async call<T>(run: Run, there: RunInCluster, kind: Kind | "owned", work: () => Promise<T>): Promise<T> {
    let leave = ignore;
    let cancel = ignore;
    let isSlow = false as boolean;
    try {
      there.signal.throwIfAborted();
      this.#admit(run);
      if (this.#slowCalls > 0) leave = this.#park(run);
      cancel = run.env.clock.after(slowMs, () => {
        isSlow = true;
        this.#slowCalls++;
        if (leave === ignore) leave = this.#park(run);
      });
      const entries = this.#entriesFor(kind);
      await Promise.all(entries.map((entry) => this.#untilReadable(there, entry)));
      for (const entry of kind === "owned" ? [] : entries) {
        const obstacle = this.#obstacleTo(there, entry);
        if (obstacle) throw obstacle;
      }
      return await abortable(work(), there.signal);
    } catch (thrown) {
      if (!there.signal.aborted || run.signal.aborted) throw thrown;
      // The outage has been logged once, and its end wakes the key.
      const error = toError(there.signal.reason);
      run.excuse(error, { isWait: true });
      throw error;
    } finally {
      cancel();
      if (isSlow) this.#slowCalls--;
      leave();
    }
  }

  /**
   * A kind that is not served has no objects. But a server that has just started may omit a kind for a moment, and one
   * that no longer serves the declared version still has the objects.
   */
  async assertSeesAllOwned(run: RunInCluster): Promise<void> {
    const { id } = this.#options.member;
    for (const entry of this.views.kinds.owned) {
      const obstacle = this.#obstacleTo(run, entry);
      if (!obstacle) continue;
      if (!(obstacle instanceof KindNotServedError)) throw obstacle;
      const { kind } = entry;
      const leftMs = (troubleOf(entry)?.since ?? 0) + missingForGoodMs - run.env.clock.now();
      if (leftMs > 0)
        throw run.waitFor(`the cluster ${id} to confirm that it lacks ${describeKind(kind)}`, leftMs);
      const other = await run.client.discovery
        .kindFor(`${kind.kind}.${groupOf(kind)}`)
        .catch((error: unknown) => {
          if (!(error instanceof KindNotServedError)) throw error;
        });
      if (other) {
        throw new Error(
          `The cluster ${id} serves ${describeKind(other)}, and not the declared ${kind.apiVersion}, so its children there cannot be seen.`,
        );
      }
    }
  }

  close(): Promise<void> {
    this.#ending.abort();
    this.#stopListening();
    return (this.#closing ??= this.#entries.close().then(this.#connection.release));
  }

  #wake(key: string): void {
    this.#hub.loop.wake(key, { type: "fleet" });
  }

  #admit(run: Run): void {
    if (this.#slowCalls === 0 || this.#parked.has(run) || this.#parked.size < this.#hub.loop.workers) return;
    this.#turnedAway.add(run.key);
    throw run.waitFor(`the cluster ${this.#options.member.id}, which is slow`);
  }

  /** The function returned is called when the wait is over. */
  #park(run: Run): () => void {
    run.park();
    this.#parked.set(run, (this.#parked.get(run) ?? 0) + 1);
    return () => {
      const left = (this.#parked.get(run) ?? 1) - 1;
      if (left > 0) return void this.#parked.set(run, left);
      this.#parked.delete(run);
      // Each key that comes back makes room for the next, unless the cluster is no longer slow.
      for (const key of this.#turnedAway) {
        this.#turnedAway.delete(key);
        this.#wake(key);
        if (this.#slowCalls > 0) break;
      }
    };
  }

  #entriesFor(kind: Kind | "owned"): DeclaredKind[] {
    const { kinds } = this.views;
    if (kind === "owned") return kinds.owned;
    return kinds.allows(kind, "read") ? kinds.all.filter((entry) => isSameKind(entry.kind, kind)) : [];
  }

  /** Waits briefly until an entry can be read somewhere. If it cannot, the key is woken when it can. */
  async #untilReadable(run: RunInCluster, entry: DeclaredKind): Promise<void> {
    const { heldSince, signal, env } = run;
    if (isReadable(entry, heldSince) && !entry.informer.members.some(run.lags)) return;
    const waiting = new LinkedAbort(signal);
    const listed = async (member: SharedInformer) => {
      member.catchUp(heldSince, waiting.signal).catch(ignore);
      await member.untilCurrentOrFailing(heldSince, waiting.signal);
    };
    const settled = async () => {
      while (!entry.informer.isAvailable && entry.informer.members.length === 0 && !troubleOf(entry))
        await settlesWithin(env.clock, slowMs, entry.informer.available, waiting.signal);
      await Promise.all(entry.informer.members.map(listed));
    };
    await settlesWithin(env.clock, lateSyncMs, settled(), signal).finally(() => waiting.abort());
    if (!isReadable(entry, heldSince)) this.#wakeWhenReadable(entry, run);
  }

  /** Why an entry cannot be read at all, if that is so. A single namespace that lags is left to the read. */
  #obstacleTo(run: RunInCluster, entry: DeclaredKind): Error | undefined {
    if (isReadable(entry, run.heldSince)) return undefined;
    const what = `${describeKind(entry.kind)} in the cluster ${this.#options.member.id}`;
    const cause = troubleOf(entry)?.error;
    if (!cause) return run.waitFor(`the first list of ${what}`);
    return cause instanceof KindNotServedError
      ? new KindNotServedError(`There is no ${what}. Install its CRD there, or declare it optional.`)
      : new Error(`Cannot read ${what}, as its watch fails. ${cause.message}`, { cause });
  }

  #wakeWhenReadable(entry: DeclaredKind, { key, heldSince }: RunInCluster): void {
    const isFollowed = this.#waiting.has(entry);
    const keys = this.#waiting.get(entry) ?? new Map<string, number>();
    this.#waiting.set(entry, keys.set(key, heldSince));
    // This rejects only when the spoke is closed.
    if (!isFollowed) this.#follow(entry, keys).catch(ignore);
  }

  async #follow(entry: DeclaredKind, keys: Map<string, number>): Promise<void> {
    await entry.informer.available;
    for (;;) {
      for (const [key, since] of keys) if (isReadable(entry, since) && keys.delete(key)) this.#wake(key);
      if (keys.size === 0) break;
      const heard = new LinkedAbort(this.#ending.signal);
      const news = entry.informer.members.map((member) => member.nextNews(heard.signal));
      await Promise.race(news).finally(() => heard.abort());
      this.#ending.signal.throwIfAborted();
    }
    this.#waiting.delete(entry);
  }
}

/** A watch that has become forbidden may stay so while writes go on, so its store is not trusted. */
function isReadable({ informer: { isAvailable, members } }: DeclaredKind, since: number): boolean {
  const isFit = (member: SharedInformer) =>
    member.isCurrent(since) && !(member.health.error instanceof ForbiddenError);
  return isAvailable && (members.length === 0 || members.some(isFit));
}

function troubleOf({ informer: { discoveryHealth, members } }: DeclaredKind): WatchHealth | undefined {
  return [discoveryHealth, ...members.map(({ health }) => health)].find((health) => health?.error);
}
