// The live form of the `FleetView`: which clusters a controller's runs have asked about, and its spoke in each that they use.
import type { Client } from "../../client/client.js";
import type { Fleet, FleetChange } from "../../cluster/fleet.js";
import type { Member } from "../../cluster/member.js";
import { ignore, settlesWithin } from "../../core/async.js";
import { UsageError } from "../../core/errors.js";
import type { Kind } from "../../core/kind.js";
import { matchesLabels } from "../../core/labels.js";
import type { KubeObject, Ref, StringMap } from "../../core/object.js";
import { refOf } from "../../core/refs.js";
import { ownsAny } from "../define/away.js";
import { lateSyncMs, type Run } from "../loop/run.js";
import type { RunInCluster } from "../loop/run-in-cluster.js";
import type { FleetWiring } from "../loop/wiring.js";
import type { ClusterView, FleetView, Visit } from "../view/view.js";
import { Dependents, type Question } from "../wake/dependents.js";
import { type Hub, Spoke } from "./spoke.js";

/** Stands for the namespace of a cluster that has none. No real namespace has this name. */
const noNamespace = "-";

/** What a run asks about the fleet. */
interface Inquiry {
  /** Whose clusters must have been listed. Undefined stands for all namespaces. */
  readonly namespace: string | undefined;
  readonly askers: Dependents;
  readonly questions: readonly Question[];
  readonly members: () => Member[];
  /** Says that the answer needs no complete list. */
  readonly isEnough?: () => boolean;
}

export class Spokes {
  readonly #hub: Hub;
  readonly #spokes = new Map<Member, Spoke>();
  readonly #closing = new Set<Promise<void>>();
  /** The keys that have asked about members, which it takes for objects with a namespace, a name and labels. */
  readonly #askers = new Dependents();
  /** The same for those that asked by id, which is then taken for the name. */
  readonly #askersById = new Dependents();
  /** The keys that asked before the fleet was known. */
  readonly #early = new Set<string>();
  #patientUntil: number | undefined;
  #stopListening: (() => void) | undefined;
  #isClosed = false;

  constructor(hub: Hub) {
    this.#hub = hub;
  }

  viewFor(run: Run): FleetView {
    const { definition, wiring, views } = this.#hub;
    if (!wiring.fleet) {
      throw new UsageError(
        `Controller "${definition.name}" needs other clusters, but its manager has none. Give the manager the fleet option.`,
      );
    }
    const { fleet: fleetWiring } = wiring;
    const { fleet } = fleetWiring;
    const visits = new Map<Member, Visit>();
    /** The fleet's revision when the run had its first answer. */
    let firstRevision: number | undefined;
    const visit = (member: Member, homeName: string) => {
      const open = () => this.#spokeIn(member, fleetWiring, homeName);
      const isNewer = () => member.revision > (firstRevision ?? Infinity);
      const found = visits.get(member) ?? new LiveVisit(run, this.#hub, member, { homeName, open, isNewer });
      visits.set(member, found);
      return found;
    };
    const answer = async ({ namespace, askers, questions, members, isEnough }: Inquiry) => {
      run.assertOpen();
      const homeName = ownsAny(definition.away) ? await fleet.homeName(run.signal) : "";
      const isKnown = () =>
        fleet.isCurrent(run.heldSince, namespace) && (fleet.knows(namespace) || isEnough?.() === true);
      if (!isKnown()) await this.#untilKnown(fleet, run, isKnown);
      // The key depends on the fleet only from here, so that the list that it waited for does not wake it again.
      run.assertOpen();
      this.#stopListening ??= fleet.onChange(this.#follow);
      for (const question of questions) views.dependencies.add(run, askers, question);
      firstRevision ??= fleet.revision;
      return members()
        .sort((a, b) => (a.id < b.id ? -1 : 1))
        .map((member) => visit(member, homeName));
    };
    return {
      whenLeft: fleet.options.whenLeft ?? "orphan",
      list: async (namespace, labels) => {
        const places = namespace ? [namespace, noNamespace] : [undefined];
        const isChosen = (member: Member) =>
          (!namespace || (member.namespace ?? namespace) === namespace) &&
          matchesLabels(labels, member.labels);
        return answer({
          namespace,
          askers: this.#askers,
          questions: places.map((each) => ({ namespace: each, labels })),
          members: () => fleet.members.filter(isChosen),
        });
      },
      get: async (id) => {
        const [found] = await answer({
          namespace: refOf(id).namespace ?? noNamespace,
          askers: this.#askersById,
          questions: [{ namespace: undefined, name: id }],
          members: () => [fleet.get(id) ?? []].flat(),
          isEnough: () => fleet.get(id) !== undefined,
        });
        return found;
      },
      named: (name) =>
        answer({
          namespace: undefined,
          askers: this.#askers,
          questions: [{ namespace: undefined, name }],
          members: () => fleet.members.filter((each) => each.name === name),
        }),
      has: (id) => fleet.get(id) !== undefined,
      home: () => visit(fleet.home, ""),
    };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#stopListening?.();
    for (const member of this.#spokes.keys()) this.#closeSpoke(member);
    await Promise.all(this.#closing);
  }

  /** A fleet that has not been listed must not look empty. Runs wait for it only during the first moments of the controller, or of a tenure. */
  async #untilKnown(fleet: Fleet, run: Run, isKnown: () => boolean): Promise<void> {
    const { clock } = run.env;
    this.#patientUntil = Math.max(this.#patientUntil ?? clock.now() + lateSyncMs, run.heldSince + lateSyncMs);
    while (!isKnown() && clock.now() < this.#patientUntil)
      await settlesWithin(clock, this.#patientUntil - clock.now(), fleet.nextReport, run.signal);
    if (isKnown()) return;
    if (this.#early.size === 0) void fleet.nextReport.then(this.#wakeEarly);
    this.#early.add(run.key);
    throw run.waitFor("the list of the fleet's clusters");
  }

  // These two are fields, because a closure that was made during a run would keep that run in memory.
  readonly #wakeEarly = (): void => {
    for (const key of this.#early) this.#hub.loop.wake(key, { type: "fleet" });
    this.#early.clear();
  };

  readonly #follow = ({ member, previousLabels }: FleetChange): void => {
    const keys = [member.labels, previousLabels ?? []]
      .flat()
      .flatMap((labels) => this.#askers.of(asObject(member, labels)));
    for (const key of [...keys, ...this.#askersById.of(asObject({ name: member.id }, {}))])
      this.#hub.loop.wake(key, { type: "fleet" });
    if (member.obstacle) this.#closeSpoke(member);
  };

  #spokeIn(member: Member, wiring: FleetWiring, homeName: string): Spoke {
    if (this.#isClosed) throw new UsageError(`Controller "${this.#hub.definition.name}" has stopped.`);
    const onUnused = () => {
      if (this.#spokes.get(member) === spoke) this.#closeSpoke(member);
    };
    const spoke: Spoke =
      this.#spokes.get(member) ?? new Spoke(this.#hub, wiring, { member, homeName, onUnused });
    this.#spokes.set(member, spoke);
    return spoke;
  }

  #closeSpoke(member: Member): void {
    const closed = this.#spokes.get(member)?.close().catch(ignore);
    this.#spokes.delete(member);
    if (!closed) return;
    this.#closing.add(closed);
    void closed.then(() => this.#closing.delete(closed));
  }
}

function asObject({ name, namespace = noNamespace }: Ref, labels: StringMap): KubeObject {
  return { apiVersion: "", kind: "", metadata: { name, namespace, labels, uid: "", resourceVersion: "" } };
}

interface VisitParts extends Pick<Visit, "homeName" | "isNewer"> {
  readonly open: () => Spoke;
}

class LiveVisit implements Visit {
  readonly id: string;
  readonly name: string;
  readonly namespace: string | undefined;
  readonly labels: StringMap;
  readonly homeName: string;
  readonly isNewer: () => boolean;
  readonly #run: Run;
  readonly #hub: Hub;
  readonly #member: Member;
  readonly #open: () => Spoke;
  #entered: { readonly spoke: Spoke; readonly there: RunInCluster; readonly view: ClusterView } | undefined;

  constructor(run: Run, hub: Hub, member: Member, { homeName, open, isNewer }: VisitParts) {
    this.isNewer = isNewer;
    ({ id: this.id, name: this.name, namespace: this.namespace, labels: this.labels } = member);
    this.homeName = homeName;
    this.#run = run;
    this.#hub = hub;
    this.#member = member;
    this.#open = open;
  }

  get isReachable(): boolean {
    return !this.#member.obstacle && !this.#enter().there.signal.aborted;
  }

  get client(): Client {
    return this.#enter().there.client;
  }

  get view(): ClusterView {
    return this.#enter().view;
  }

  async call<T>(kind: Kind | "owned", work: () => Promise<T>): Promise<T> {
    const { spoke, there } = this.#enter();
    return spoke.call(this.#run, there, kind, work);
  }

  assertSeesAllOwned(): Promise<void> {
    const { spoke, there } = this.#enter();
    return spoke.assertSeesAllOwned(there);
  }

  #enter() {
    if (this.#entered) return this.#entered;
    const run = this.#run;
    run.assertOpen();
    const { obstacle } = this.#member;
    if (obstacle) {
      // The member's next listing wakes the key.
      run.excuse(obstacle, { isWait: true });
      throw obstacle;
    }
    const spoke = this.#open();
    this.#hub.views.dependencies.add(run, spoke, { namespace: undefined });
    const there = spoke.visit(run);
    return (this.#entered = { spoke, there, view: spoke.views.open(there) });
  }
}
