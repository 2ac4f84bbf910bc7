import { isGoneAfter } from "../cache/writes/own-write.js";
import { ignore } from "../core/async.js";
import { TerminalError, toError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import type { Kind } from "../core/kind.js";
import { hasFinalizer, type KubeObject } from "../core/object.js";
import type { CallOptions } from "../core/options.js";
import type { Context, RunContext } from "./context.js";
import { apply } from "./context/apply.js";
import { addFinalizer, removeFinalizer } from "./context/finalizers.js";
import { KeyState } from "./context/key-state.js";
import { create, patch, remove, update } from "./context/plain-writes.js";
import { keep, prune } from "./context/prune.js";
import { Reads } from "./context/reads.js";
import { deleteRemoteChildren, fitFinalizerToChildren } from "./context/remote-children.js";
import { SchemaCheck } from "./context/schema-check.js";
import { Session } from "./context/session.js";
import { StatusWriter } from "./context/status.js";
import { type Definition, type Finalizer, isChosenFor } from "./definition.js";
import type { Plan } from "./loop/perform.js";
import type { Run } from "./loop/run.js";
import { childrenFinalizer } from "./marks.js";
import type { KindAccess } from "./triggers/kind-access.js";
import { passesFilters } from "./triggers/filtering.js";

/** Their deletion wakes the owner. This is for those that the cache does not hold. */
const remoteChildrenPollMs = 5000;

/** Takes one object through its finalizers, the user's reconcile and the status write. */
export class Reconciler {
  readonly #definition: Definition;
  readonly #kinds: KindAccess;
  readonly #states = new Map<string, KeyState>();
  readonly #schemas = new SchemaCheck();
  readonly #warnings = new Set<string>();

  constructor(definition: Definition, kinds: KindAccess) {
    this.#definition = definition;
    this.#kinds = kinds;
  }

  /** How many keys have something kept for them. */
  get size(): number {
    return this.#states.size;
  }

  forget(key: string): void {
    this.#states.get(key)?.release();
    this.#states.delete(key);
  }

  async plan(run: Run): Promise<Plan> {
    // A namespace that has only just come into scope may be listed for one kind and not yet for another.
    const isListing = this.#kinds.all.some(
      ({ informer }) => informer.isSynced && informer.memberFor(run.ref.namespace)?.isSynced === false,
    );
    if (isListing) return "not ready";
    const object = await this.#kinds.subject.informer.current(run.ref, run.signal);
    if (!object || this.#isPastCaring(object) || this.#isFilteredOut(run, object)) return "nothing to do";

    if (this.#states.get(run.key)?.uid !== object.metadata.uid) this.forget(run.key);
    const state = this.#states.get(run.key) ?? new KeyState(run.key, object.metadata.uid);
    this.#states.set(run.key, state);
    state.runs++;
    run.subject = object;
    const parts = { definition: this.#definition, kinds: this.#kinds, warnings: this.#warnings };
    return () => this.#run(new Session(parts, state, run, object));
  }

  #isPastCaring(object: KubeObject): boolean {
    return (
      !!object.metadata.deletionTimestamp && !this.#holds(object) && !this.#definition.reconcileTerminating
    );
  }

  /** To a filter, an object that is there when work begins is an add. */
  #isFilteredOut(run: Run, object: KubeObject): boolean {
    const { subject } = this.#definition;
    if (subject.filters.length === 0 || this.#states.has(run.key) || this.#holds(object)) return false;
    if (run.triggers.some(({ type }) => type !== "start")) return false;
    return !passesFilters(subject, { type: "add", object, reason: "initial" }, run.log);
  }

  #holds(object: KubeObject): boolean {
    const { finalizer, name } = this.#definition;
    return (
      hasFinalizer(object, childrenFinalizer(name)) || (!!finalizer && hasFinalizer(object, finalizer.name))
    );
  }

  async #run(session: Session): Promise<void> {
    const { run, state } = session;
    const status = new StatusWriter(session);
    const ctx = this.#contextFor(session, status);
    const progress = { hasReconciled: false };
    let error: Error | undefined;
    try {
      await this.#advance(session, ctx, progress);
    } catch (thrown) {
      error = toError(thrown);
      await session.writes.finish().catch(ignore);
    }
    session.end();

    const isFinal = !error || error instanceof TerminalError;
    if (!run.signal.aborted && !isGoneAfter({ verb: "patch" }, session.owner)) {
      await status.write({ isObserved: isFinal && progress.hasReconciled }).catch((failure: unknown) => {
        // The run's own error says more, unless it would end the retries that the status needs.
        if (isFinal) error = toError(failure);
      });
    }
    if (error) throw session.failureFor(error);
    state.dropUnasked();
    state.dropUnusedMemos();
  }

  async #advance(session: Session, ctx: Context, progress: { hasReconciled: boolean }): Promise<void> {
    const { finalizer, reconcile, reconcileTerminating, name } = this.#definition;
    const isDeleted = session.owner.metadata.deletionTimestamp !== undefined;
    // An object that breaks its schema must still be able to go.
    const invalid = isDeleted ? undefined : await this.#schemas.errorFor(this.#kinds.subject, session.owner);
    if (invalid) throw invalid;

    const isChosen = () => !!finalizer && !isDeleted && isChosenFor(finalizer, session.owner);
    if (finalizer && isChosen()) {
      await addFinalizer(session, finalizer.name);
    } else if (finalizer && hasFinalizer(session.owner, finalizer.name)) {
      // If it was chosen again meanwhile, it must get its finalizer back before it is reconciled.
      if (!(await this.#cleanUp(session, ctx, finalizer)) || isChosen()) return;
    }

    if (isDeleted && hasFinalizer(session.owner, childrenFinalizer(name))) {
      const isOrphaning = hasFinalizer(session.owner, "orphan");
      if (isOrphaning || (await deleteRemoteChildren(session)))
        await removeFinalizer(session, childrenFinalizer(name));
      else session.run.requeueAfter(remoteChildrenPollMs);
    } else if (reconcileTerminating || !session.owner.metadata.deletionTimestamp) {
      progress.hasReconciled = true;
      warnOfIgnoredResult(session, await reconcile(session.owner, ctx));
      await session.writes.finish();
      await fitFinalizerToChildren(session);
    }
  }

  /** Resolves to whether the finalizer has been removed. */
  async #cleanUp(session: Session, ctx: Context, { name, cleanup }: Finalizer): Promise<boolean> {
    session.isCleanup = true;
    warnOfIgnoredResult(session, await cleanup(session.owner, ctx));
    await session.writes.finish();
    session.isCleanup = false;
    if (session.run.requeueAfterMs !== undefined) return false;
    await removeFinalizer(session, name);
    return !hasFinalizer(session.owner, name) || session.owner.metadata.deletionTimestamp !== undefined;
  }

  #contextFor(session: Session, status: StatusWriter): Context {
    const reads = new Reads(session, this.#schemas);
    const tracked =
      <Arguments extends unknown[], Result>(
        write: (session: Session, kind: Kind, ...rest: Arguments) => Promise<Result>,
      ) =>
      (kind: Kind, ...rest: Arguments) =>
        session.write(() => write(session, kind, ...rest));
    // The kinds' shapes exist only for the compiler. At run time every object is a KubeObject.
    const methods: Record<Exclude<keyof Context, keyof RunContext>, unknown> = {
      get: reads.get.bind(reads),
      list: reads.list.bind(reads),
      owned: reads.owned.bind(reads),
      apply: tracked(apply),
      create: tracked(create),
      update: tracked(update),
      patch: tracked(patch),
      delete: tracked(remove),
      keep: keep.bind(undefined, session),
      prune: (options?: CallOptions) => session.write(() => prune(session, options)),
      remember: session.state.remember.bind(session.state),
      setStatus: status.setFields.bind(status),
      setCondition: status.setCondition.bind(status),
    };
    return session.run.context(methods) as Context;
  }
}

/** In Go, a reconciler asks to run again through its result. Here that would stop polling without a trace. */
function warnOfIgnoredResult(session: Session, result: unknown): void {
  if (isRecord(result) && ("requeueAfter" in result || "requeueAfterMs" in result || "requeue" in result))
    session.warnOnce("What a run returns is ignored. To run again, call ctx.requeueAfter(ms)");
}
