import { ignore } from "../../core/async.js";
import { InvalidError, TerminalError, toError } from "../../core/errors.js";
import { problemOfCut } from "../../core/json-depth.js";
import type { Logger } from "../../core/logger.js";
import type { KubeObject } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { isGoneAfter } from "../../core/writes.js";
import { rememberClusters } from "../children/cluster-record.js";
import { FleetChildren } from "../children/fleet-children.js";
import { childrenFinalizer, clustersMark, externalsMark } from "../children/marks.js";
import { updateReferences } from "../children/references.js";
import type { Definition } from "../define/definition.js";
import { isPaused, passesFilters } from "../define/filters.js";
import { Externals, rememberExternals } from "../externals/externals.js";
import type { Plan } from "../loop/perform.js";
import type { Run } from "../loop/run.js";
import type { FleetView, Views } from "../view/view.js";
import { contextFor } from "./context.js";
import { KeyState } from "./key-state.js";
import { advance, type Stage, stageOf } from "./life-cycle.js";
import { Disposals } from "./memory.js";
import { Session } from "./session.js";
import { StatusWriter } from "./status.js";
import { statusOf } from "./status-draft.js";
import { FailureStreak, ownMessage, type Verdict } from "./trouble.js";

/** Decides whether a key needs a run, takes its object through the life cycle, and writes the status. */
export class Reconciler {
  readonly #definition: Definition;
  readonly #views: Views<Run>;
  readonly #log: Logger;
  readonly #states = new Map<string, KeyState>();
  readonly #warnings = new Set<string>();
  readonly #disposals: Disposals;

  constructor(definition: Definition, views: Views<Run>, log: Logger) {
    this.#log = log;
    this.#definition = definition;
    this.#views = views;
    this.#disposals = new Disposals(log);
  }

  /** How many keys have something kept for them. */
  get size(): number {
    return this.#states.size;
  }

  forget(key: string): void {
    this.#views.forget(key);
    this.#dropState(key);
  }

  /** Forgets every key, once no run is under way, and waits until what they remembered is disposed of. */
  close(): Promise<void> {
    for (const key of this.#states.keys()) this.forget(key);
    return this.#disposals.finish();
  }

  async plan(run: Run): Promise<Plan> {
    const definition = this.#definition;
    const view = this.#views.open(run);
    const object = await view.getSubject();
    if (!object || this.#isReleased(object) || this.#isFilteredOut(run, object)) return "nothing to do";

    if (this.#states.get(run.key)?.uid !== object.metadata.uid) this.forget(run.key);
    // Nothing that an earlier rehearsal remembers has happened.
    if (run.rehearsal) this.#dropState(run.key);
    const state = this.#states.get(run.key) ?? this.#newState(run.key, object.metadata.uid);
    this.#states.set(run.key, state);
    state.runs++;
    run.subject = object;
    return () =>
      reconcile(new Session({ definition, warnings: this.#warnings, state, run, view }, object), () =>
        this.#views.fleet(run),
      );
  }

  #dropState(key: string): void {
    this.#states.get(key)?.release();
    this.#states.delete(key);
  }

  #newState(key: string, uid: string): KeyState {
    return new KeyState(uid, (value) => this.#disposals.start(key, value));
  }

  #isReleased(object: KubeObject): boolean {
    return !!object.metadata.deletionTimestamp && stageOf(this.#definition, object).name === "released";
  }

  /** To a filter, an object that is there when work begins is an add. */
  #isFilteredOut(run: Run, object: KubeObject): boolean {
    return run.triggers.every(({ type }) => type === "start") && !this.isInCharge(object);
  }

  /** Whether the controller has run an object or left its marks on it, or its filters would let it in as new. */
  isInCharge(object: KubeObject): boolean {
    const { subject, finalizer, name } = this.#definition;
    if (subject.filters.length === 0 || this.#states.has(keyOf(object.metadata))) return true;
    const ours = [childrenFinalizer(name), clustersMark(name), externalsMark(name), finalizer?.name];
    const isHeld = object.metadata.finalizers?.some((each) => ours.includes(each));
    if (isHeld || ownMessage(statusOf(object), "Paused", name) !== undefined) return true;
    return passesFilters(subject.filters, { type: "add", object, reason: "initial" }, this.#log);
  }

  /** Whether the controller has yet to deal with an object's generation. */
  isBehind(object: KubeObject): boolean {
    const finished = this.#states.get(keyOf(object.metadata))?.finishedGeneration ?? 0;
    return finished < (object.metadata.generation ?? 0) && this.isInCharge(object);
  }
}

async function reconcile(session: Session, fleet: () => FleetView): Promise<void> {
  const { run, view, state, definition, owner: given } = session;
  const status = new StatusWriter(session);
  if (isPaused(definition, given)) {
    run.isPaused = true;
    rememberExternals(session);
    rememberClusters(session);
    state.streak = state.timeout = undefined;
    return status.finish({ verdict: { type: "paused" }, isFinal: false });
  }
  const judge = (failure: Error) => judgeFailure(session, given, failure);
  if (state.timeout) {
    // The run that timed out could write nothing, and this one may fare no better.
    const verdict = judge(state.timeout);
    state.timeout = undefined;
    await new StatusWriter(session).finish({ verdict, isFinal: false }).catch(ignore);
  }

  const { hasReconciled, error: thrown } = await runStages(session, status, fleet);
  let error = thrown;
  run.end();
  /** The run's own error says more than a later one of keelson's, unless it would end the retries that that needs. */
  const fail = (failure: unknown) =>
    (error = error && !(error instanceof TerminalError) ? error : toError(failure));
  if (!run.signal.aborted) await updateReferences(session).catch(fail);
  if (run.signal.aborted) {
    state.timeout = run.timeout;
    state.streak ??= run.timeout && new FailureStreak(run, given.metadata.generation);
  } else if (!isGoneAfter({ verb: "patch" }, session.owner)) {
    const isTerminal = error instanceof TerminalError;
    // Tools look at `Stalled` only once the generation is observed, so every terminal error observes it.
    const isFinal = error
      ? isTerminal && (hasReconciled || !given.metadata.deletionTimestamp)
      : hasReconciled;
    if (isFinal) state.finishedGeneration = given.metadata.generation;
    try {
      await status.finish({ verdict: error ? judge(error) : { type: "succeeded" }, isFinal });
    } catch (failure) {
      const verdict = judge(fail(failure));
      const isLasting = verdict.type === "failing" && verdict.isLasting;
      if (isLasting || failure instanceof InvalidError) await status.salvage(failure, verdict).catch(ignore);
    }
  }
  state.dropUnusedMemos();
  if (error) throw error;
  view.succeeded();
  state.streak = undefined;
}

/** Takes the object as far as one run can, and waits for the writes that the user's code left under way. */
async function runStages(
  session: Session,
  status: StatusWriter,
  fleet: () => FleetView,
): Promise<{ error?: Error; hasReconciled: boolean }> {
  const { view, definition } = session;
  const elsewhere = { externals: new Externals(session), fleet: new FleetChildren(session, fleet) };
  const ctx = contextFor(session, status, elsewhere);
  let hasReconciled = false;
  try {
    // An object that breaks its schema must still be able to go.
    const invalid =
      !session.owner.metadata.deletionTimestamp && (await view.validate(view.subject, session.owner));
    // The deep value may be in the status, where a filter on the generation would hide its removal.
    if (problemOfCut(session.owner)) view.dependOn(view.subject);
    if (invalid) throw invalid;
    for (let stage: Stage | undefined = stageOf(definition, session.owner); stage;) {
      hasReconciled = stage.name === "live";
      stage = await advance(session, ctx, elsewhere, stage);
    }
    return { hasReconciled };
  } catch (thrown) {
    await session.writes.finish().catch(ignore);
    return { error: toError(thrown), hasReconciled };
  }
}

/** Counts a failure, and tells of one that lasts with a single Warning Event, whatever the object's kind. */
function judgeFailure({ run, state }: Session, object: KubeObject, error: Error): Verdict {
  const { generation } = object.metadata;
  if (!state.streak || state.streak.generation !== generation)
    state.streak = new FailureStreak(run, generation);
  const verdict = state.streak.judge(run, error);
  if (verdict.type === "failing" && verdict.isLasting && !state.streak.isAnnounced && !run.isWait(error)) {
    state.streak.isAnnounced = true;
    // If the object shows this failure already, it was announced before a restart.
    if (ownMessage(statusOf(object), "Reconciling", run.controller) !== verdict.message)
      run.event("Warning", "ReconcileFailed", verdict.message);
  }
  return verdict;
}
