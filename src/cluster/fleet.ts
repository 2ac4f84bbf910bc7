import type { Cache } from "../cache/cache.js";
import type { Namespaces } from "../cache/informer.js";
import { checkNamespaces } from "../cache/namespaces.js";
import type { Client } from "../client/client.js";
import { isSameServer } from "../config/same-server.js";
import { deferred, ignore, LinkedAbort } from "../core/async.js";
import { messageOf, toError, UsageError } from "../core/errors.js";
import { jsonEqual } from "../core/json.js";
import type { StringMap } from "../core/object.js";
import { checkOptions } from "../core/options.js";
import { keyOf } from "../core/refs.js";
import { Namespace } from "../kinds/core.js";
import { Member, type MemberSurroundings } from "./member.js";
import { checkSources, type FleetSources, sourceOptionNames } from "./sources/options.js";
import { sourcesOf } from "./sources/sources.js";
import type { Basis, Listed } from "./sources/source.js";

/**
 * The manager's other clusters. Give at least one of the sources `secrets`, `clusterApi`, `kubeconfig` and `source`.
 *
 * All controllers share one connection and one set of informers for each member. Those start when a run first needs the
 * member, and end when no object depends on it. Neither the manager's start nor an election waits for a member.
 *
 * New credentials for the same server keep the caches. A new address counts as one cluster leaving and another joining
 * under its name, so if it really is another cluster, the children in the old one stay there. A kubeconfig that cannot
 * be used leaves the last good one in force. If there is none, as after a restart, the member is unreachable, and is
 * never taken for absent.
 *
 * A source that fails keeps its last list. Until a source has given its first list, `ctx.clusters` throws rather than
 * give a part of the fleet. A new leader lists the Secrets and Clusters again before it chooses any.
 */
export interface FleetOptions extends FleetSources {
  /**
   * Where controllers watch in the member clusters, unless an entry says otherwise. The manager's own `namespace`
   * concerns only the home cluster. Default: everywhere.
   */
  readonly namespace?: Namespaces | undefined;
  /**
   * What the marks on children call the home cluster. Set it from the start if you may ever restore home into a new
   * cluster, and do not change it. Default: the UID of its `kube-system` namespace.
   */
  readonly home?: string | undefined;
  /**
   * What a deleted owner does about its children in a cluster that has left the fleet: it goes without them, or it
   * waits until the cluster is back. Default: `"orphan"`.
   */
  readonly whenLeft?: "orphan" | "wait" | undefined;
}

export function checkFleetOptions(options: FleetOptions): void {
  const where = "new Manager, fleet";
  checkOptions(where, options, [...sourceOptionNames, "namespace", "home", "whenLeft"]);
  checkSources(where, options);
  checkNamespaces(where, options.namespace);
  const home: unknown = options.home ?? "a";
  if (typeof home !== "string" || !/^[\w.-]{1,63}$/.test(home))
    throw new UsageError(`${where}: home must be a name of up to 63 letters, digits, "_", "." and "-".`);
  if (![undefined, "orphan", "wait"].includes(options.whenLeft))
    throw new UsageError(`${where}: whenLeft must be "orphan" or "wait".`);
}

/** A member has joined or left, or has other labels than `previousLabels`. */
export interface FleetChange {
  readonly member: Member;
  readonly previousLabels?: StringMap;
}

/** The clusters that a manager's sources list, as they come and go. */
export class Fleet {
  readonly options: FleetOptions;
  readonly home: Member;
  readonly #to: { client: Client; cache: Cache };
  readonly #around: MemberSurroundings;
  readonly #members = new Map<string, Member>();
  /** What each source gave last, in the order in which they win where two have a cluster of one name. */
  readonly #listings: (readonly Listed[] | undefined)[] = [];
  readonly #listeners = new Set<(change: FleetChange) => void>();
  readonly #closed = new LinkedAbort();
  /** For each source, the namespaces that it has yet to list. */
  readonly #unlisted: (readonly string[])[] = [];
  /** For each source that reads the home cache, what its listing was made from. */
  readonly #bases: (readonly Basis[] | undefined)[] = [];
  readonly #catchingUp = new Set<Basis["watch"]>();
  #revision = 0;
  #nextReport = deferred();
  readonly #pending = new Set<Promise<unknown>>();
  #homeName: string | undefined;

  constructor(options: FleetOptions, to: { client: Client; cache: Cache }, around: MemberSurroundings) {
    this.options = options;
    this.home = Member.home(to, around);
    this.#to = to;
    this.#around = around;
    this.#homeName = options.home;
  }

  get members(): Member[] {
    return [...this.#members.values()];
  }

  /** Whether every source has listed its clusters in a namespace, or in all. Until then, one that is not a member may yet be. */
  knows(namespace?: string): boolean {
    const lacks = (unlisted: readonly string[]) =>
      namespace ? unlisted.includes(namespace) : unlisted.length > 0;
    return this.#listings.length > 0 && !this.#listings.includes(undefined) && !this.#unlisted.some(lacks);
  }

  /**
   * Whether the listings of a namespace, or of all, hold everything that was written before a moment. If not, new lists are
   * asked for. The last holder of a Lease may have acted on a change that this replica's watches have yet to bring.
   */
  isCurrent(since: number, namespace?: string): boolean {
    const behind = this.#bases
      .flatMap((basis) => basis ?? [])
      .filter(
        ({ watch, listedSince }) =>
          listedSince < since && (!namespace || (watch.namespace ?? namespace) === namespace),
      );
    for (const { watch } of behind) {
      if (!this.#catchingUp.has(watch)) {
        this.#catchingUp.add(watch);
        const caughtUp = watch.catchUp(since, this.#closed.signal).catch(ignore);
        void caughtUp.then(() => this.#catchingUp.delete(watch));
      }
    }
    return behind.length === 0;
  }

  /** It rises with each change of the members. */
  get revision(): number {
    return this.#revision;
  }

  /** Resolves when a source next reports, which may change what is known. */
  get nextReport(): Promise<void> {
    return this.#nextReport.promise;
  }

  get(id: string): Member | undefined {
    return this.#members.get(id);
  }

  start(): void {
    const { signal } = this.#closed;
    const sources = sourcesOf(this.options);
    this.#listings.push(...sources.map(() => undefined));
    for (const [at, source] of sources.entries()) {
      const report = (clusters: readonly Listed[], unlisted: readonly string[] = []) => {
        this.#listings[at] = clusters;
        this.#unlisted[at] = unlisted;
        if (!signal.aborted) this.#update();
      };
      const vouch = (basis: readonly Basis[]) => {
        this.#bases[at] = basis;
        this.#announceReport();
      };
      this.#track(source({ ...this.#to, env: this.#around.env, signal, report, reportPart: report, vouch }));
    }
  }

  /** The function returned ends the calls. */
  onChange(listener: (change: FleetChange) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** The name by which the marks in member clusters tell this home from another. */
  async homeName(signal: AbortSignal): Promise<string> {
    try {
      this.#homeName ??= (await this.#to.client.get(Namespace, "kube-system", { signal }))?.metadata.uid;
      if (this.#homeName) return this.#homeName;
      throw new Error("There is none.");
    } catch (cause) {
      signal.throwIfAborted();
      throw new Error(
        `Cannot read the namespace kube-system, whose UID names this cluster in the marks on its children elsewhere. ` +
          `Grant "get" on it, or give the cluster a name in fleet.home. ${messageOf(toError(cause))}`,
        { cause },
      );
    }
  }

  async close(): Promise<void> {
    this.#closed.abort();
    this.#listeners.clear();
    for (const member of this.members) this.#track(member.leave());
    await Promise.all(this.#pending);
  }

  #update(): void {
    const listed = new Map<string, Listed>();
    for (const cluster of this.#listings.flatMap((listing) => listing ?? []))
      if (!listed.has(keyOf(cluster))) listed.set(keyOf(cluster), cluster);
    const changes: FleetChange[] = [];
    for (const member of this.members) {
      const now = listed.get(member.id);
      const stays = now && this.#refresh(member, now, changes);
      if (stays) continue;
      const news = now ? "has a new address, so it is taken for a new cluster" : "has left the fleet";
      if (member.config || !now) member.env.logger.info(`The cluster ${member.id} ${news}`);
      this.#members.delete(member.id);
      this.#track(member.leave());
      changes.push({ member });
    }
    for (const [id, cluster] of listed) {
      if (this.#members.has(id)) continue;
      const member = new Member(cluster, this.#around);
      if (member.problem)
        member.env.logger.warn({ err: member.problem }, `The cluster ${id} cannot be reached`);
      this.#members.set(id, member);
      changes.push({ member });
    }
    for (const { member } of changes) member.revision = ++this.#revision;
    this.#announceReport();
    for (const change of changes) for (const listener of [...this.#listeners]) listener(change);
  }

  #announceReport(): void {
    this.#nextReport.resolve();
    this.#nextReport = deferred();
  }

  /** Takes a member's new listing. Returns false if that needs another connection. */
  #refresh(member: Member, { labels, config }: Listed, changes: FleetChange[]): boolean {
    if (config instanceof Error) {
      if (config.message !== member.problem?.message) {
        const fallback = member.config ? "keeps its last good credentials" : "cannot be reached";
        member.env.logger.warn({ err: config }, `The cluster ${member.id} ${fallback}`);
      }
      member.problem = config;
    } else {
      if (!member.config || !isSameServer(member.config, config)) return false;
      member.problem = undefined;
      if (config !== member.config) member.rotate(config);
    }
    if (labels !== member.labels && !jsonEqual(labels, member.labels))
      changes.push({ member, previousLabels: member.labels });
    member.labels = labels;
    return true;
  }

  #track(work: Promise<unknown>): void {
    const done: Promise<unknown> = work.finally(() => this.#pending.delete(done));
    this.#pending.add(done);
  }
}
