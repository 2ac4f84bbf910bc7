// What keeps a plan's keys from running: lists that are under way, watches that fail, and clusters that are out of reach.
import type { Cache } from "../../cache/cache.js";
import type { Loop } from "../../controller/loop/loop.js";
import { KindNotServedError } from "../../core/errors.js";
import { describeKind, groupKindOf } from "../../core/kind.js";
import type { Manager } from "../../manager/manager.js";
import { isDenied, planMessageOf } from "./denials.js";
import type { Finding } from "./findings.js";

/** How long a watch must have failed before the plan goes on without it. One failure may be bad luck. */
const failingMs = 2000;

export class Obstacles {
  readonly #manager: Manager;
  /** The group and kind of everything that the home cluster serves, in any version. */
  readonly #served: ReadonlySet<string>;
  /** The members that were out of reach at some time. A run may have passed them over without an error. */
  readonly #unreached = new Map<string, Error>();

  constructor(manager: Manager, served: ReadonlySet<string>) {
    this.#manager = manager;
    this.#served = served;
  }

  /** It is called all through the plan. */
  noteMembers(): void {
    for (const { id, link } of this.#manager.fleet?.members ?? [])
      if (link?.error) this.#unreached.set(id, link.error);
  }

  get isListing(): boolean {
    const now = this.#manager.env.clock.now();
    return this.#watches.some(({ isSynced, health: { error, since } }) =>
      // A kind that is not served will not be a moment later.
      error ? !(error instanceof KindNotServedError) && now - since < failingMs : !isSynced,
    );
  }

  /** Whether the fleet's sources may yet list more clusters. */
  get awaitsFleet(): boolean {
    const { fleet } = this.#manager;
    return !!fleet && !fleet.knows() && this.#failingWatches.length === 0;
  }

  /** Whether a loop has run every key that it ever will. */
  isOver(loop: Loop): boolean {
    if (queuedIn(loop) > 0) return false;
    // Namespaces that are chosen by label come from a watch which is not among the loop's.
    const lacksNamespaces = () =>
      this.#failingWatches.some(({ selection }) => selection.kind.kind === "Namespace");
    return isThrough(loop) || this.#isOutOfReach(loop) || troublesOf(loop).length > 0 || lacksNamespaces();
  }

  /** A run that reads a failing watch gets its error, which does not say where. Each retry makes a new one. */
  memberDenying(denial: Error): string | undefined {
    const wordsOf = (error: Error | undefined) => isDenied(error) && error.status.message;
    return this.#failingWatches.find(({ health }) => wordsOf(health.error) === wordsOf(denial))?.cluster;
  }

  findings(loops: readonly Loop[]): Finding[] {
    const { fleet, engine } = this.#manager;
    const unknownKinds = engine.controllers
      .flatMap(({ optionals }) => optionals)
      .filter(({ isKnown }) => !isKnown);
    return [
      ...loops.flatMap((loop) => this.#ofLoop(loop) ?? []),
      ...this.#failingWatches.map(({ selection, namespace, health, cluster }) =>
        unchecked(
          `${selection.describe(namespace)}${inCluster(cluster)} could not be listed.`,
          health.error,
          cluster,
        ),
      ),
      ...unknownKinds.map(({ declaration }) =>
        unchecked(`The optional kind ${describeKind(declaration.kind)} could not be read.`),
      ),
      ...[...this.#unreached].map(([id, error]) => unreachable(id, error)),
      ...(fleet && !fleet.knows() ? [unchecked("The clusters of the fleet could not all be listed.")] : []),
    ];
  }

  #ofLoop(loop: Loop): Finding | undefined {
    const who = `The controller "${loop.name}"${inCluster(loop.cluster)}`;
    const missing = troublesOf(loop).find((error) => error instanceof KindNotServedError);
    if (this.#isOutOfReach(loop) || (!missing && isThrough(loop) && queuedIn(loop) === 0)) return undefined;
    if (!missing) return unchecked(`${who} could not run for all of its objects.`);

    // Nothing is missed if there are no objects. A version that is not served yet may still have them under another.
    const [subject] = loop.informers;
    const isEmpty = subject?.isSynced
      ? subject.members.every(({ store }) => store.size === 0)
      : !loop.cluster && !this.#served.has(groupKindOf(loop.kind));
    const finding = unchecked(
      `${who} cannot run until its CRDs are installed. Install them, and plan again.`,
      missing,
    );
    return isEmpty ? { ...finding, type: "unforeseen" } : finding;
  }

  #isOutOfReach({ cluster }: Loop): boolean {
    return cluster !== undefined && this.#manager.fleet?.get(cluster)?.link?.health === "unreachable";
  }

  get #watches() {
    const { fleet, cache: home } = this.#manager;
    const statesOf = (cache: Cache, cluster?: string) =>
      cache.watchStates.map(({ selection, namespace, health, isSynced }) => ({
        selection,
        namespace,
        health,
        isSynced,
        cluster,
      }));
    const inMembers = (fleet?.members ?? []).flatMap(({ id, link }) =>
      link && !link.error ? statesOf(link.cache, id) : [],
    );
    return [...statesOf(home), ...inMembers];
  }

  get #failingWatches() {
    return this.#watches.filter(({ health: { error } }) => error && !(error instanceof KindNotServedError));
  }
}

export function queuedIn({ queue: { stats } }: Loop): number {
  return stats.fresh + stats.background;
}

export function unchecked(sentence: string, error?: Error, member?: string): Finding {
  return { type: "unchecked", sentence, message: error && planMessageOf(error, member) };
}

export function unreachable(cluster: string, error: Error): Finding {
  return unchecked(`The cluster ${cluster} could not be looked into.`, error, cluster);
}

function isThrough({ isWorking, hasPendingKeys }: Loop): boolean {
  return isWorking && !hasPendingKeys;
}

function troublesOf({ informers }: Loop): Error[] {
  return informers.flatMap(({ discoveryHealth, members }) =>
    [discoveryHealth, ...members.map(({ health }) => health)].flatMap((health) => health?.error ?? []),
  );
}

function inCluster(cluster: string | undefined): string {
  return cluster ? ` in the cluster ${cluster}` : "";
}
