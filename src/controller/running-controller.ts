import type { InformerHandle } from "../cache/handle.js";
import { abortable, deferred, ignore, LinkedAbort } from "../core/async.js";
import { toError } from "../core/errors.js";
import type { Kind } from "../core/kind.js";
import type { Logger } from "../core/logger.js";
import type { Ref } from "../core/object.js";
import type { Declaration } from "./declaration.js";
import type { Definition } from "./definition.js";
import type { Host } from "./host.js";
import { Loop } from "./loop/loop.js";
import { Reconciler } from "./reconciler.js";
import { type DeclaredKind, openDeclared } from "./triggers/declared-kind.js";
import { KindAccess, isSameKind } from "./triggers/kind-access.js";
import { Router } from "./triggers/router.js";

interface Parts {
  readonly kinds: KindAccess;
  readonly reconciler: Reconciler;
  readonly loop: Loop;
  readonly router: Router;
}

/** One life of a controller, from its informers being opened to their being closed. It cannot start twice. */
export class RunningController {
  readonly definition: Definition;
  readonly #host: Host;
  readonly #log: Logger;
  readonly #ending = new LinkedAbort();
  readonly #crashed = deferred<Error>();
  #parts: Parts | undefined;
  #setUpError: Error | undefined;
  #hasStartedSources = false;

  constructor(host: Host, definition: Definition) {
    this.definition = definition;
    this.#host = host;
    this.#log = host.client.logger.child({ controller: definition.name });
  }

  /** Resolves with the first error that it cannot go on after. */
  get crashed(): Promise<Error> {
    return this.#crashed.promise;
  }

  /** Absent until its informers are opened. */
  get loop(): Loop | undefined {
    return this.#parts?.loop;
  }

  get keysRemembered(): number {
    return this.#parts?.reconciler.size ?? 0;
  }

  get declarations(): Declaration[] {
    const { subject, related } = this.definition;
    return this.#parts?.kinds.all.map(({ declaration }) => declaration) ?? [subject, ...related];
  }

  /** Asks `shouldStart`. */
  async isWilling(): Promise<boolean> {
    const { signal } = this.#ending;
    const answer =
      this.definition.shouldStart?.({ client: this.#host.client, log: this.#log, signal }) ?? true;
    const isWilling = await abortable(Promise.resolve(answer), signal);
    if (!isWilling) this.#log.info("Not starting, as shouldStart declined");
    return isWilling;
  }

  /** Does not wait. No key runs before `predecessor` resolves. */
  start(predecessor: Promise<void> | undefined): void {
    this.#open().loop.start(predecessor);
  }

  informer(kind: Kind): InformerHandle {
    const { kinds } = this.#open();
    return (kinds.readable(kind)[0] ?? kinds.subject).informer;
  }

  /** An entry is known by its relation and kind, so adding it again does nothing. */
  watch(declaration: Declaration): void {
    const parts = this.#open();
    const isDeclared = parts.kinds.all.some(
      (entry) =>
        entry.declaration.relation === declaration.relation && isSameKind(entry.kind, declaration.kind),
    );
    if (!isDeclared) this.#attach(parts, openDeclared(this.#host, declaration, parts.kinds.subject));
  }

  isSubject(kind: Kind): boolean {
    return isSameKind(kind, this.definition.subject.kind);
  }

  /** Resolves to whether the kind was declared, other than in `for`. */
  async unwatch(kind: Kind): Promise<boolean> {
    const { kinds } = this.#open();
    const entries = kinds.all.filter((entry) => entry !== kinds.subject && isSameKind(entry.kind, kind));
    for (const entry of entries) kinds.delete(entry);
    await Promise.all(entries.map(({ informer }) => informer.close()));
    return entries.length > 0;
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
    await this.#closeInformers();
  }

  async #closeInformers(): Promise<void> {
    await Promise.all(this.#parts?.kinds.all.map(({ informer }) => informer.close()) ?? []);
  }

  #open(): Parts {
    this.#ending.signal.throwIfAborted();
    // Half opened, it would run deaf to some of its kinds.
    if (this.#setUpError) throw this.#setUpError;
    try {
      return this.#parts ?? this.#setUp();
    } catch (error) {
      throw (this.#setUpError = toError(error));
    }
  }

  #setUp(): Parts {
    const { name, subject: declaration, related, workers, timeoutMs } = this.definition;
    const subject = openDeclared(this.#host, declaration);
    const kinds = new KindAccess(name, subject);
    const reconciler = new Reconciler(this.definition, kinds);
    const loop = new Loop(this.#host, {
      name,
      kind: subject.kind,
      workers,
      timeoutMs,
      subject: subject.informer,
      informers: () => kinds.all.map(({ informer }) => informer),
      plan: (run) => reconciler.plan(run),
      forget: (key) => reconciler.forget(key),
      onWorking: () => this.#startSources(parts),
    });
    const parts = { kinds, reconciler, loop, router: new Router(this.definition, subject, loop, this.#log) };
    // Set first, so that `drain` closes what was opened if a later entry fails.
    this.#parts = parts;
    this.#attach(parts, subject);
    for (const each of related) this.#attach(parts, openDeclared(this.#host, each, subject));
    return parts;
  }

  #attach({ kinds, router }: Parts, entry: DeclaredKind): void {
    kinds.add(entry);
    entry.informer.subscribe((event) => router.route(entry, event));
  }

  /** A standby consumes nothing from its sources. */
  #startSources({ loop, router }: Parts): void {
    if (this.#hasStartedSources) return;
    this.#hasStartedSources = true;
    this.#log.info({ workers: loop.workers }, `Reconciling ${loop.kind.kind}`);
    const { signal } = this.#ending;
    const follow = async (source: (signal: AbortSignal) => AsyncIterable<Ref>) => {
      for await (const ref of source(signal)) {
        if (signal.aborted) return;
        loop.wake(router.keyFor(ref), { type: "source" });
      }
    };
    for (const source of this.definition.sources ?? []) {
      follow(source).then(ignore, (error: unknown) => {
        if (!signal.aborted) this.#crashed.resolve(toError(error));
      });
    }
  }
}
