// Runs each key of a manager's controllers once, collects what the runs find, and knows when there are no more.
import { setTimeout } from "node:timers/promises";
import type { Loop } from "../../controller/loop/loop.js";
import type { PlannedLoop, Planner, Rehearsal } from "../../controller/loop/planner.js";
import type { Trigger } from "../../controller/wake/trigger.js";
import { abortable, ignore } from "../../core/async.js";
import { describeKind } from "../../core/kind.js";
import { keyOf, refOf } from "../../core/refs.js";
import type { Manager } from "../../manager/manager.js";
import type { Fate } from "./dry-runs.js";
import type { Finding } from "./findings.js";
import { Obstacles, queuedIn } from "./obstacles.js";
import { type Outcome, PlannedRun } from "./rehearsal.js";

/** How often a key is tried while it has bad luck, and how often in all. A slow cluster turns a key away many times. */
const most = { unlucky: 5, runs: 1000 };
const pollMs = 20;
/** How long the plan waits when no run is under way and nothing is being listed, as for a fleet's source. */
const stalledMs = 30_000;

export class ManagerPlanner implements Planner {
  /** The UIDs of the objects that runs have written. */
  readonly written = new Set<string>();
  readonly #manager: Manager;
  readonly #edits: readonly Fate[];
  readonly #leftOut = new Set<string>();
  readonly #keys = new Map<string, { runs: number; unlucky: number; outcome?: Outcome }>();
  /** The loops that have been told of the objects which a file adds. */
  readonly #told = new WeakSet<Loop>();
  /** The runs under way, without those that have timed out and may never return. */
  readonly #running = new Set<string>();

  readonly #obstacles: Obstacles;
  /** When a run or a list was last under way, on the monotonic clock. */
  #activeAt = 0;

  /** `served` has the group and kind of everything that the cluster serves. */
  constructor(manager: Manager, edits: readonly Fate[], served: ReadonlySet<string>) {
    this.#obstacles = new Obstacles(manager, served);
    this.#manager = manager;
    this.#edits = edits;
    manager.planWith(this);
    manager.env.instruments.subscribe({
      runTimedOut: (controller, key, error, cluster) => {
        const id = idOf(controller, cluster, key);
        const sentence = `A run of the controller "${controller}" for ${key} did not end.`;
        const findings = [{ type: "unchecked", sentence, message: error.message } as const];
        this.#keys.set(id, { ...most, outcome: { findings, written: [], ending: "done" } });
        this.#running.delete(id);
      },
    });
  }

  /** How many objects have had their run. */
  get planned(): number {
    return this.#keys.size - this.#running.size;
  }

  /** How many are known to need one. */
  get total(): number {
    return this.#keys.size + this.#loops.reduce((sum, loop) => sum + queuedIn(loop), 0);
  }

  get findings(): Finding[] {
    const skipped = [...this.#leftOut].map((name): Finding => {
      const sentence = name.startsWith("handlers:")
        ? `The handler chain for ${name.slice("handlers:".length)} is not run.`
        : `The controller "${name}" is not run, as it does not have plannable: true.`;
      return { type: "unforeseen", sentence };
    });
    const found = [...this.#keys.values()].flatMap(({ outcome }) => outcome?.findings ?? []);
    return [...found, ...skipped, ...this.#obstacles.findings(this.#loops)];
  }

  leaveOut(name: string): void {
    this.#leftOut.add(name);
  }

  rehearse(
    { name: controller, cluster, kind: { apiVersion, kind } }: PlannedLoop,
    key: string,
    triggers: readonly Trigger[],
  ): Rehearsal | undefined {
    const id = idOf(controller, cluster, key);
    const state = this.#keys.get(id) ?? { runs: 0, unlucky: 0 };
    if ((state.outcome && !triggers.some(endsWait)) || state.runs === most.runs) return undefined;
    this.#activeAt = this.#manager.env.clock.now();
    state.runs++;
    this.#keys.set(id, state);
    this.#running.add(id);
    const onEnd = (outcome: Outcome) => {
      state.outcome = outcome;
      this.#running.delete(id);
      for (const uid of outcome.written) this.written.add(uid);
      return outcome.ending === "unlucky" && ++state.unlucky < most.unlucky;
    };
    const object = { apiVersion, kind, ...refOf(key), ...(cluster && { cluster }) };
    const watchDeniedIn = (denial: Error) => this.#obstacles.memberDenying(denial);
    return new PlannedRun({ controller, object, edits: this.#edits, watchDeniedIn, onEnd });
  }

  /** Starts the manager, and resolves when every key that can run has. */
  async run(signal: AbortSignal): Promise<void> {
    const { env, cache } = this.#manager;
    const { clock } = env;
    // The start itself does not end while a CRD is missing. Its failure stops the manager, which aborts the signal.
    this.#manager.start().catch(ignore);
    await abortable(cache.started, signal);
    this.#activeAt = clock.now();
    // A list that has just ended wakes its keys a moment later, so one look at an idle manager proves nothing.
    for (let idleLooks = 0; idleLooks < 2;) {
      await setTimeout(pollMs, undefined, { signal });
      this.#wakeNewObjects();
      const obstacles = this.#obstacles;
      obstacles.noteMembers();
      const isActive = this.#running.size > 0 || obstacles.isListing;
      // A key that is queued while nothing runs is held by `runsPerSecond`, unless runs that timed out hold the workers.
      const isPaced = this.#loops.some((loop) => queuedIn(loop) > 0 && loop.queue.stats.running.size === 0);
      if (isActive || isPaced) this.#activeAt = clock.now();
      else if (clock.now() - this.#activeAt > stalledMs) return;
      const isIdle =
        !isActive && !obstacles.awaitsFleet && this.#loops.every((loop) => obstacles.isOver(loop));
      idleLooks = isIdle ? idleLooks + 1 : 0;
    }
  }

  get #loops(): Loop[] {
    return this.#manager.engine.loops.filter(({ name }) => !this.#leftOut.has(name));
  }

  #wakeNewObjects(): void {
    for (const loop of this.#loops.filter(
      (each) => each.isWorking && !each.cluster && !this.#told.has(each),
    )) {
      this.#told.add(loop);
      for (const { kind, ref } of this.#edits)
        if (describeKind(kind) === describeKind(loop.kind) && loop.informers[0]?.covers(ref.namespace))
          loop.wake(keyOf(ref), { type: "start" });
    }
  }
}

/**
 * Whether a wake says that the key's last run saw too little, as when a list was late. A change in the cluster does not,
 * or a plan of a busy cluster would never end.
 */
function endsWait({ type }: Trigger): boolean {
  return type === "start" || type === "discovery" || type === "fleet";
}

function idOf(controller: string, cluster: string | undefined, key: string): string {
  return JSON.stringify([controller, cluster, key]);
}
