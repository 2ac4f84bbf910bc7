import type { Informer } from "../cache/informer.js";
import { declareAll, type Entries, type WatchEntry } from "../controller/define/declaration.js";
import type { ControllerLife } from "../controller/fleet/fleet-controller.js";
import { abortable } from "../core/async.js";
import type { Relation } from "../core/cause.js";
import { UsageError } from "../core/errors.js";
import { checkKind, type Kind, type ObjectOf } from "../core/kind.js";
import { type CallOptions, checkOptions } from "../core/options.js";

interface Lifecycle {
  start(): void;
  stop(): Promise<void>;
}

/** One life of a controller in the engine. Once that has ended, nothing here touches a replacement. */
export class ControllerHandle {
  /** The controller's name. */
  readonly name: string;
  readonly #running: ControllerLife;
  readonly #lifecycle: Lifecycle;

  /** @internal */
  constructor(running: ControllerLife, lifecycle: Lifecycle) {
    this.name = running.definition.name;
    this.#running = running;
    this.#lifecycle = lifecycle;
  }

  /** The kinds that it declares now, each with its relation. */
  get watching(): { readonly relation: Relation; readonly resource: Kind }[] {
    return this.#running.declarations.map(({ relation, kind }) => ({ relation, resource: kind }));
  }

  /** Starts a controller that `engine.create` made. It does not wait, and does nothing the second time. */
  start(): void {
    this.#lifecycle.start();
  }

  /** Stops the controller as `engine.stop` does, but never a replacement of the same name. */
  stop(options: CallOptions = {}): Promise<void> {
    checkOptions("stop", options, ["signal"]);
    return abortable(this.#lifecycle.stop(), options.signal);
  }

  /** Gives the informer that its runs read for a kind, to add indexes to. It closes with the controller. */
  informer<K extends Kind>(kind: K): Informer<ObjectOf<K>>;
  informer(kind: Kind): unknown {
    return this.#running.informer(kind);
  }

  /**
   * Declares more kinds. One that is declared in that relation already is left as it is. It takes `owns`, `reads`,
   * `edits` and `watches`, as `defineController` does.
   */
  watch<Watched extends readonly unknown[] | [] = []>(
    entries: Omit<Entries, "watches"> & {
      /**
       * More kinds whose changes wake the objects that `map` names.
       * @shown ({ resource: Kind; map: (object) => Ref | Ref[] | undefined } & EntryOptions)[]
       */
      readonly watches?: { readonly [At in keyof Watched]: WatchEntry<Watched[At]> };
    },
  ): void;
  watch(entries: object): void {
    checkOptions("watch", entries, ["owns", "reads", "edits", "watches"]);
    for (const declaration of declareAll(this.name, entries)) this.#running.watch(declaration);
  }

  /** Takes a kind out of `owns`, `reads`, `edits` and `watches`. Its watch ends unless something else uses it. */
  async unwatch(kind: Kind, options: CallOptions = {}): Promise<void> {
    checkKind("unwatch", kind);
    checkOptions("unwatch", options, ["signal"]);
    const wasDeclared = await abortable(this.#running.unwatch(kind), options.signal);
    if (!wasDeclared && this.#running.isSubject(kind)) {
      throw new UsageError(`Controller "${this.name}" is for ${kind.kind}. To stop watching that, stop it.`);
    }
  }
}
