import type { InformerHandle } from "../cache/handle.js";
import { abortable, deferred, ignore, LinkedAbort, settlesWithin } from "../core/async.js";
import { toError } from "../core/errors.js";
import type { Kind } from "../core/kind.js";
import type { Logger } from "../core/logger.js";
import type { Ref } from "../core/object.js";
import { keyForTrigger } from "../core/refs.js";
import type { Declaration } from "./define/declaration.js";
import type { Definition } from "./define/definition.js";
import { isPaused } from "./define/filters.js";
import { Spokes } from "./fleet/spokes.js";
import { Loop } from "./loop/loop.js";
import type { Wiring } from "./loop/wiring.js";
import { Reconciler } from "./reconcile/reconciler.js";
import { Echoes } from "./view/echoes.js";
import { LiveViews } from "./view/live-view.js";
import { OutdatedCrds } from "./view/outdated-crds.js";
import { ClusterEntries } from "./wake/cluster-entries.js";
import { DeclaredKind, DeclaredKinds, isSameKind } from "./wake/declared-kinds.js";
import type { OptionalKind } from "./wake/optional-kind.js";
import { Router } from "./wake/router.js";

interface Parts {
  readonly kinds: DeclaredKinds;
  readonly reconciler: Reconciler;
  readonly loop: Loop;
  readonly entries: ClusterEntries;
  readonly spokes: Spokes;
  readonly optionals: Set<OptionalKind>;
}

/** How long the first runs wait to learn about the optional kinds. It saves each key a second run. */
const optionalGraceMs = 3000;

/** One life of a controller, from its informers being opened to their being closed. It cannot start twice. */
export class RunningController {
  readonly definition: Definition;
  readonly #wiring: Wiring;
  readonly #log: Logger;
  readonly #ending = new LinkedAbort();
  readonly #crashed = deferred<Error>();
  #parts: Parts | undefined;
  #setUpError: Error | undefined;
  #hasStartedSources = false;

  constructor(wiring: Wiring, definition: Definition) {
    this.definition = definition;
    this.#wiring = wiring;
    this.#log = wiring.env.logger.child({ controller: definition.name });
  }

  /** Resolves with the first error after which the controller cannot go on. */
  get crashed(): Promise<Error> {
    return this.#crashed.promise;
  }

  /** The loop, which is absent until the informers are opened. */
  get loop(): Loop | undefined {
    return this.#parts?.loop;
  }

  get loops(): Loop[] {
    return this.#parts ? [this.#parts.loop] : [];
  }

  get keysRemembered(): number {
    return this.#parts?.reconciler.size ?? 0;
  }

  get declarations(): Declaration[] {
    const { subject, related } = this.definition;
    return this.#parts ? [...this.#parts.kinds.declarations] : [subject, ...related];
  }

  /** The entries that are declared `optional`. */
  get optionals(): OptionalKind[] {
    return [...(this.#parts?.optionals ?? [])];
  }

  /** Asks the user's `shouldStart` whether the controller is to run. */
  async isWilling(): Promise<boolean> {
    const { signal } = this.#ending;
    const answer =
      this.definition.shouldStart?.({ client: this.#wiring.cluster.client, log: this.#log, signal }) ?? true;
    const isWilling = await abortable(Promise.resolve(answer), signal);
    if (!isWilling) this.#log.info("Not starting, as shouldStart declined");
    return isWilling;
  }

  /** Starts the loop, and does not wait. No key runs before `predecessor` resolves. */
  start(predecessor: Promise<void> | undefined): void {
    const { loop, optionals } = this.#open();
    loop.start(optionals.size > 0 ? this.#afterOptionals(predecessor) : predecessor);
  }

  informer(kind: Kind): InformerHandle {
    const { kinds } = this.#open();
    return (kinds.find(kind, "list")[0] ?? kinds.subject).informer;
  }

  /** Adds an entry while the controller runs. An entry is known by its relation and kind, so adding it again does nothing. */
  watch(declaration: Declaration): void {
    const parts = this.#open();
    const isDeclared = this.declarations.some(
      (entry) =>
        entry.relation === declaration.relation &&
        entry.isEdited === declaration.isEdited &&
        isSameKind(entry.kind, declaration.kind),
    );
    if (!isDeclared) parts.entries.declare(declaration);
  }

  isSubject(kind: Kind): boolean {
    return isSameKind(kind, this.definition.subject.kind);
  }

  /** Closes the entries for a kind, other than `for`. Resolves to whether there were any. */
  async unwatch(kind: Kind): Promise<boolean> {
    return this.#open().entries.remove(kind);
  }

  /** Aborts the runs under way. They can read no more, so the informers need not wait for them. */
  abort(reason: Error): void {
    this.#parts?.loop.abort(reason);
    void this.#closeInformers();
  }

  /** Starts no more runs, waits for those under way, and closes the informers. */
  async drain(): Promise<void> {
    this.#ending.abort(new Error(`Controller "${this.definition.name}" has stopped.`));
    await this.#parts?.loop.drain();
    await Promise.all([this.#closeInformers(), this.#parts?.reconciler.close()]);
  }

  async #closeInformers(): Promise<void> {
    await Promise.all([this.#parts?.entries.close(), this.#parts?.spokes.close()]);
  }

  async #afterOptionals(predecessor: Promise<void> | undefined): Promise<void> {
    const [{ cluster, env }, { signal }] = [this.#wiring, this.#ending];
    const known = Promise.all(this.optionals.map((optional) => optional.known));
    await abortable(cluster.cache.started, signal)
      .then(() => settlesWithin(env.clock, optionalGraceMs, known, signal))
      .catch(ignore);
    await predecessor;
  }

  #open(): Parts {
    this.#ending.signal.throwIfAborted();
    // A controller that is half opened would run deaf to some of its kinds.
    if (this.#setUpError) throw this.#setUpError;
    try {
      return this.#parts ?? this.#setUp();
    } catch (error) {
      throw (this.#setUpError = toError(error));
    }
  }

  #setUp(): Parts {
    const { name, subject: declaration, related, workers, timeoutMs, retry, runsPerSecond } = this.definition;
    const subject = DeclaredKind.open(this.#wiring, declaration);
    const kinds = new DeclaredKinds(name, subject);
    const echoes = new Echoes(this.definition);
    const crds = new OutdatedCrds(this.#wiring.cluster, this.#wiring.env.clock, this.#log);
    const views = new LiveViews(kinds, echoes, crds);
    const reconciler: Reconciler = new Reconciler(
      this.definition,
      {
        open: (run) => views.open(run),
        forget: (key) => views.forget(key),
        fleet: (run) => spokes.viewFor(run),
      },
      this.#log,
    );
    const loop: Loop = new Loop(this.#wiring, {
      name,
      kind: subject.kind,
      workers,
      timeoutMs,
      retry,
      runsPerSecond,
      externals: this.definition.externals?.map((external) => external.name),
      isPaused: (object) => isPaused(this.definition, object),
      isBehind: (object) => reconciler.isBehind(object),
      subject: subject.informer,
      informers: () => kinds.all.map(({ informer }) => informer),
      plan: (run) => reconciler.plan(run),
      forget: (key) => reconciler.forget(key),
      onWorking: () => this.#startSources(parts),
    });
    const isInCharge = reconciler.isInCharge.bind(reconciler);
    const routing = { subject, rules: this.definition, isInCharge, loop, echoes, log: this.#log };
    const common = { wiring: this.#wiring, views, loop, log: this.#log };
    const entries = new ClusterEntries({
      ...common,
      router: new Router(routing),
      ending: this.#ending.signal,
    });
    const spokes = new Spokes({ ...common, definition: this.definition, routing });
    const parts: Parts = { kinds, reconciler, loop, entries, spokes, optionals: views.optionals };
    // Set first, so that `drain` closes what was opened if a later entry fails.
    this.#parts = parts;
    entries.attach(subject);
    for (const each of related) entries.declare(each);
    return parts;
  }

  /** Starts to follow the outside triggers once work begins, so that a standby or a plan consumes nothing from them. */
  #startSources({ loop, kinds }: Parts): void {
    if (this.#hasStartedSources || this.#wiring.planner) return;
    this.#hasStartedSources = true;
    this.#log[this.#wiring.member ? "debug" : "info"](
      { workers: loop.workers },
      `Reconciling ${loop.kind.kind}`,
    );
    const { signal } = this.#ending;
    const follow = async (source: (signal: AbortSignal) => AsyncIterable<Ref>) => {
      for await (const ref of source(signal)) {
        if (signal.aborted) return;
        loop.wake(keyForTrigger(kinds.subject, ref), { type: "source" });
      }
    };
    for (const source of this.definition.sources ?? []) {
      follow(source).then(ignore, (error: unknown) => {
        if (!signal.aborted) this.#crashed.resolve(toError(error));
      });
    }
  }
}
