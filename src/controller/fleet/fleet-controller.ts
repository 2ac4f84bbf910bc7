/*
 * A controller with `runsIn: "fleet"`. It is one running controller for each member cluster, so namesakes in two
 * clusters share no queue, cache or memory, and a cluster that lacks a kind holds up only its own. They share workers.
 *
 * An outage is treated like the loss of a Lease. Each cluster's controller gets the manager's tenures only for as long as
 * the cluster is healthy, so its runs are aborted when it becomes unreachable, and all its keys run when it is back.
 */
import type { InformerHandle } from "../../cache/handle.js";
import type { Link } from "../../cluster/link.js";
import type { Member } from "../../cluster/member.js";
import { deferred, ignore, LinkedAbort, onAbort, whenAborted } from "../../core/async.js";
import { toError, UsageError } from "../../core/errors.js";
import { type Tenure, Tenures, TenureSet } from "../../core/tenure.js";
import { SharedWorkers } from "../../queue/shared-workers.js";
import type { Declaration } from "../define/declaration.js";
import type { Definition } from "../define/definition.js";
import type { Loop } from "../loop/loop.js";
import type { FleetWiring, Wiring } from "../loop/wiring.js";
import { RunningController } from "../running-controller.js";
import type { OptionalKind } from "../wake/optional-kind.js";

/** What the engine needs of one life of a controller, in one cluster or in many. */
export type ControllerLife = Omit<RunningController, "loop" | "keysRemembered">;

/** The controller in one member. */
interface Branch {
  readonly running: RunningController;
  readonly release: () => Promise<void>;
}

export class FleetController implements ControllerLife {
  readonly definition: Definition;
  readonly #wiring: Wiring;
  readonly #fleet: FleetWiring;
  readonly #workers: SharedWorkers;
  /** It is never started, and only answers `shouldStart` with the home cluster's client. */
  readonly #atHome: RunningController;
  readonly #branches = new Map<Member, Branch>();
  /** The branches that are ending, and for each cluster the moment when all of its earlier ones will have. */
  readonly #ending = new Map<Branch, Promise<void>>();
  readonly #lastEnding = new Map<string, Promise<void>>();
  /** With sharding by cluster, the shards that this replica holds. */
  readonly #held = new TenureSet();
  readonly #crashed = deferred<Error>();
  readonly #stopped = new LinkedAbort();
  #predecessor: Promise<void> | undefined;

  constructor(wiring: Wiring, fleet: FleetWiring, definition: Definition) {
    this.definition = definition;
    this.#wiring = wiring;
    this.#fleet = fleet;
    const { workers = wiring.workers, runsPerSecond } = definition;
    this.#workers = new SharedWorkers(workers, wiring.env.clock, runsPerSecond);
    this.#atHome = new RunningController(wiring, definition);
  }

  get crashed(): Promise<Error> {
    return this.#crashed.promise;
  }

  get loops(): Loop[] {
    return this.#all.flatMap(({ loops }) => loops);
  }

  get declarations(): Declaration[] {
    return this.#atHome.declarations;
  }

  get optionals(): OptionalKind[] {
    return this.#all.flatMap(({ optionals }) => optionals);
  }

  isWilling(): Promise<boolean> {
    return this.#atHome.isWilling();
  }

  start(predecessor: Promise<void> | undefined): void {
    const { signal } = this.#stopped;
    signal.throwIfAborted();
    this.#predecessor = predecessor;
    const { fleet, isShardedByCluster } = this.#fleet;
    onAbort(
      signal,
      fleet.onChange(({ member }) => this.#fit(member)),
    );
    if (isShardedByCluster)
      onAbort(
        signal,
        this.#wiring.tenures.join((tenure) => this.#hold(tenure)),
      );
    for (const member of fleet.members) this.#fit(member);
  }

  informer(): InformerHandle {
    throw this.#refusal();
  }

  watch(): void {
    throw this.#refusal();
  }

  unwatch(): Promise<boolean> {
    return Promise.reject(this.#refusal());
  }

  isSubject(): boolean {
    return false;
  }

  abort(reason: Error): void {
    for (const running of this.#all) running.abort(reason);
  }

  async drain(): Promise<void> {
    this.#stopped.abort(new Error(`Controller "${this.definition.name}" has stopped.`));
    for (const member of [...this.#branches.keys()]) this.#fit(member);
    await Promise.all([this.#atHome.drain(), ...this.#ending.values()]);
    this.#workers.pace.close();
  }

  get #all(): RunningController[] {
    return [...this.#ending.keys(), ...this.#branches.values()].map(({ running }) => running);
  }

  #refusal(): UsageError {
    return new UsageError(
      `Controller "${this.definition.name}" runs in the fleet, so it has informers in each cluster. Declare its kinds and indexes in its definition.`,
    );
  }

  async #hold(tenure: Tenure): Promise<void> {
    const fitAll = () => this.#fleet.fleet.members.forEach((member) => this.#fit(member));
    this.#held.add(tenure);
    fitAll();
    const over = new LinkedAbort(tenure.draining, this.#stopped.signal);
    await whenAborted(over.signal);
    this.#held.delete(tenure);
    fitAll();
  }

  /** Starts or ends the controller in a member, so that it has one exactly while this replica may work there. */
  #fit(member: Member): void {
    const { obstacle, id } = member;
    const isOurs = !this.#fleet.isShardedByCluster || this.#held.find(id) !== undefined;
    const isWanted = !obstacle && isOurs && !this.#stopped.signal.aborted;
    const branch = this.#branches.get(member);
    if (isWanted && !branch) {
      try {
        this.#begin(member);
      } catch (error) {
        this.#crashed.resolve(toError(error));
      }
    }
    if (isWanted || !branch) return;

    this.#branches.delete(member);
    const drained = Promise.all([this.#lastEnding.get(id), branch.running.drain()]).then(branch.release);
    const ended: Promise<void> = drained.catch(ignore).then(() => {
      this.#ending.delete(branch);
      if (this.#lastEnding.get(id) === ended) this.#lastEnding.delete(id);
    });
    this.#ending.set(branch, ended);
    this.#lastEnding.set(id, ended);
    if (obstacle) branch.running.abort(obstacle);
  }

  #begin(member: Member): void {
    const { fleet, identity } = this.#fleet;
    const { id, name, namespace, env } = member;
    const { cluster, link, release } = member.connect(identity);
    const tenures = new Tenures();
    const running = new RunningController(
      {
        ...this.#wiring,
        env,
        cluster,
        tenures,
        namespaces: fleet.options.namespace,
        member: { id, name, namespace, shared: this.#workers, isStalled: () => link.isSlow },
      },
      this.definition,
    );
    const ended = new LinkedAbort();
    onAbort(
      ended.signal,
      link.onNews(() => running.loop?.queue.dispatchSoon()),
    );
    this.#branches.set(member, { running, release: () => (ended.abort(), release()) });
    running.start(Promise.all([this.#predecessor, this.#lastEnding.get(id)]).then(ignore));
    const passOn = (tenure: Tenure) => this.#passOn(tenure, id, link, tenures, ended.signal);
    onAbort(ended.signal, this.#wiring.tenures.join(passOn));
  }

  /** Gives a cluster's controller one tenure for each stretch of health within one of the manager's. */
  async #passOn(tenure: Tenure, id: string, link: Link, tenures: Tenures, ended: AbortSignal): Promise<void> {
    const { isShardedByCluster } = this.#fleet;
    if (isShardedByCluster && !tenure.covers(id)) return;
    const { signal: over } = new LinkedAbort(tenure.draining, ended);
    while (!over.aborted) {
      if (link.health !== "healthy" || link.usable.aborted) {
        await nextNews(link, over);
        continue;
      }
      const [draining, lost] = [
        new LinkedAbort(over, link.usable),
        new LinkedAbort(tenure.lost, link.usable),
      ];
      await tenures.serve({
        name: tenure.name,
        since: tenure.since,
        draining: draining.signal,
        lost: lost.signal,
        assertHeld: () => tenure.assertHeld(),
        ...(isShardedByCluster
          ? { covers: () => true }
          : { covers: (key) => tenure.covers(key), shard: tenure.shard }),
      });
      lost.release();
    }
  }
}

async function nextNews(link: Link, signal: AbortSignal): Promise<void> {
  const heard = new LinkedAbort(signal);
  onAbort(
    heard.signal,
    link.onNews(() => heard.abort()),
  );
  await whenAborted(heard.signal);
}
