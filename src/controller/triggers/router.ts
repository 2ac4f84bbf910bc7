import type { InformerEvent } from "../../cache/informer.js";
import type { Relation } from "../../core/cause.js";
import { UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import type { Logger } from "../../core/logger.js";
import { keyOf, type KubeObject } from "../../core/object.js";
import type { Definition } from "../definition.js";
import type { Loop } from "../loop/loop.js";
import { triggerOf } from "../loop/trigger.js";
import { ownerKeyOf } from "../marks.js";
import type { DeclaredKind } from "./declared-kind.js";
import { beginsDeletion, passesFilters, upsetsFinalizer } from "./filtering.js";

/** Turns the events of a controller's informers into the keys to wake. */
export class Router {
  readonly #definition: Definition;
  readonly #subject: DeclaredKind;
  readonly #loop: Loop;
  readonly #log: Logger;

  constructor(definition: Definition, subject: DeclaredKind, loop: Loop, log: Logger) {
    this.#definition = definition;
    this.#subject = subject;
    this.#loop = loop;
    this.#log = log;
  }

  route(entry: DeclaredKind, event: InformerEvent): void {
    // Every key runs when work begins, so until then there is nothing to remember.
    if (this.#loop.tenures.size === 0) return;
    const { relation, delayMs } = entry.declaration;
    // The next object of this name is another one, and inherits neither backoff nor timers.
    if (relation === "for" && event.type === "delete") this.#loop.queue.forget(keyOf(event.object.metadata));

    const targets = new Map<string, Relation>();
    const states =
      event.previous && event.previous !== event.object ? [event.object, event.previous] : [event.object];
    const needsFinalizing = relation === "for" && upsetsFinalizer(this.#definition.finalizer, event);
    const passes = needsFinalizing || passesFilters(entry.declaration, event, this.#log);
    // Only a filter on `reads` can hide a change from a run that read the object.
    const wakesReaders = relation === "reads" ? passes : event.reason !== "resync";
    for (const object of states) {
      for (const key of wakesReaders ? entry.dependents.of(object) : [])
        if (!targets.has(key)) targets.set(key, "reads");
      for (const key of passes ? this.#related(entry, object) : []) targets.set(key, relation);
    }

    for (const [key, through] of targets) {
      const wakeUnless = (isEcho: boolean) => {
        if (!isEcho) this.#loop.wake(key, triggerOf(through, event), delayMs);
      };
      const verdict =
        !(through === "for" && (needsFinalizing || startsNewWork(event))) &&
        entry.informer.isEchoOf(event, (write) => this.#loop.isQuietFor(key, write));
      if (typeof verdict === "boolean") wakeUnless(verdict);
      else void verdict.then(wakeUnless);
    }
  }

  /** The key for a ref from a `map` or a source. `namespace` stands in if the ref has none. */
  keyFor(ref: unknown, namespace?: string): string {
    if (!isRecord(ref) || typeof ref.name !== "string") {
      throw new UsageError("A map or a source must give refs like { namespace, name }.");
    }
    const { informer, kind } = this.#subject;
    if (!informer.isNamespaced) return ref.name;
    const within = typeof ref.namespace === "string" && ref.namespace ? ref.namespace : namespace;
    if (!within)
      throw new UsageError(`${kind.kind} is namespaced, so the ref "${ref.name}" needs a namespace.`);
    return keyOf({ namespace: within, name: ref.name });
  }

  #related({ declaration: { relation, map } }: DeclaredKind, object: KubeObject): string[] {
    switch (relation) {
      case "for":
        return [keyOf(object.metadata)];
      case "owns":
        return [ownerKeyOf(object, this.#subject.kind, this.#subject.informer.isNamespaced) ?? []].flat();
      case "reads":
        return [];
      case "watches":
        try {
          return [map?.(object) ?? []].flat().map((ref) => this.keyFor(ref, object.metadata.namespace));
        } catch (err) {
          this.#log.error(
            { err, kind: object.kind, object: keyOf(object.metadata) },
            "A map function failed",
          );
          return [];
        }
    }
  }
}

/** Even the run that caused one of these has not dealt with it. An object's last run frees its memory. */
function startsNewWork(event: InformerEvent): boolean {
  const { type, object, previous } = event;
  return (
    type !== "update" || beginsDeletion(event) || object.metadata.generation !== previous?.metadata.generation
  );
}
