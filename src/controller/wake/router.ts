import type { InformerEvent } from "../../cache/informer.js";
import type { Relation } from "../../core/cause.js";
import type { Logger } from "../../core/logger.js";
import type { KubeObject } from "../../core/object.js";
import { keyForTrigger, keyOf } from "../../core/refs.js";
import { maskThrown } from "../../core/secrets.js";
import { ownerKeyOf } from "../children/marks.js";
import {
  passesFilters,
  type StageRules,
  togglesPause,
  touchesRecords,
  upsetsFinalizer,
} from "../define/filters.js";
import type { Loop } from "../loop/loop.js";
import type { Echoes } from "../view/echoes.js";
import type { KindFacts } from "../view/view.js";
import type { DeclaredKind } from "./declared-kinds.js";
import { triggerOf } from "./trigger.js";

export interface RouterOptions {
  /** The `for` entry, whose objects are the keys. */
  readonly subject: KindFacts;
  readonly rules: StageRules;
  readonly loop: Pick<Loop, "isWorking" | "wake" | "wakeAll" | "deleted" | "informers">;
  /** Whether the controller works on an object at all, so that its pause matters. */
  readonly isInCharge: (object: KubeObject) => boolean;
  readonly echoes: Echoes;
  readonly log: Logger;
  /** Present if the events are from another cluster than the subject's: its id, and what its marks call the home cluster. */
  readonly away?: { readonly cluster: string; readonly homeName: string } | undefined;
}

/**
 * Turns the events of a controller's informers into the keys to wake. An event can concern the object itself, its
 * owner, the objects that a `map` names, and every key whose last run asked about it.
 */
export class Router {
  readonly #options: RouterOptions;

  constructor(options: RouterOptions) {
    this.#options = options;
  }

  route(entry: DeclaredKind, event: InformerEvent): void {
    const { loop, echoes, away } = this.#options;
    // Every key runs when work begins, so until then there is nothing to remember.
    if (!loop.isWorking) return;
    if (entry.relation === "for" && event.type === "delete") loop.deleted(keyOf(event.object.metadata));

    for (const [key, through] of this.#concerned(entry, event)) {
      echoes.unlessEcho(entry, event, { key, isSubject: through === "for" }, () =>
        loop.wake(key, triggerOf(through, event, away?.cluster), entry.declaration.delayMs),
      );
    }
  }

  /** The keys that an event concerns in the object's old state or its new one, each with the reason why. */
  #concerned(entry: DeclaredKind, event: InformerEvent): Map<string, Relation> {
    const { relation, dependents } = entry;
    const passes = this.#passes(entry, event);
    // Only a filter on `reads` can hide a change from a run that read the object.
    const wakesReaders = relation === "reads" ? passes : event.reason !== "resync";

    const keys = new Map<string, Relation>();
    const { object, previous } = event;
    for (const state of previous && previous !== object ? [object, previous] : [object]) {
      for (const key of wakesReaders ? dependents.of(state) : []) if (!keys.has(key)) keys.set(key, "reads");
      for (const key of passes ? this.#related(entry, state) : []) keys.set(key, relation);
    }
    return keys;
  }

  /** A filter cannot hide a change of an object's stage, or it would keep its finalizer, or stay paused, for good. */
  #passes({ relation, declaration: { filters } }: DeclaredKind, event: InformerEvent): boolean {
    const { rules, isInCharge, log } = this.#options;
    if (relation === "for" && (upsetsFinalizer(rules, event) || touchesRecords(rules, event))) return true;
    if (relation === "for" && togglesPause(rules, event) && isInCharge(event.object)) return true;
    return passesFilters(filters, event, log);
  }

  #related({ relation, declaration: { map } }: DeclaredKind, object: KubeObject): string[] {
    const { subject, log, away } = this.#options;
    switch (relation) {
      case "for":
        return [keyOf(object.metadata)];
      case "owns": {
        const key = ownerKeyOf(object, subject.kind, subject.isNamespaced, away?.homeName);
        return key === undefined ? [] : [key];
      }
      case "reads":
        return [];
      case "watches":
        try {
          return [map?.(object) ?? []]
            .flat()
            .map((ref) => keyForTrigger(subject, ref, object.metadata.namespace));
        } catch (thrown) {
          const err = maskThrown(thrown, object);
          log.error({ err, kind: object.kind, object: keyOf(object.metadata) }, "A map function failed");
          // It may have read an informer that cannot be read whole yet. Which keys it would have named is then unknown.
          const { loop } = this.#options;
          if (loop.informers.some(({ isSynced }) => !isSynced)) loop.wakeAll();
          return [];
        }
    }
  }
}
