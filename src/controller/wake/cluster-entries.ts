import type { Kind } from "../../core/kind.js";
import type { Logger } from "../../core/logger.js";
import type { Declaration } from "../define/declaration.js";
import type { Loop } from "../loop/loop.js";
import type { Wiring } from "../loop/wiring.js";
import type { LiveViews } from "../view/live-view.js";
import { DeclaredKind, isSameKind } from "./declared-kinds.js";
import { OptionalKind } from "./optional-kind.js";
import type { Router } from "./router.js";

interface Parts {
  readonly wiring: Wiring;
  readonly views: LiveViews;
  readonly router: Router;
  readonly loop: Pick<Loop, "wake">;
  readonly log: Logger;
  /** Aborts when the entries are no longer wanted. */
  readonly ending: AbortSignal;
}

/** Opens and closes a controller's entries in one cluster, and leads their events to its router. */
export class ClusterEntries {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  declare(declaration: Declaration): void {
    const { wiring, views, loop, log } = this.#parts;
    const { kinds, optionals } = views;
    const open = () => DeclaredKind.open(wiring, declaration, kinds.subject);
    if (declaration.isOptional) {
      const host = {
        log,
        open,
        attach: (entry: DeclaredKind) => this.attach(entry),
        detach: (entry: DeclaredKind) => kinds.delete(entry),
        wake: (key: string) => void loop.wake(key, { type: "discovery" }),
      };
      optionals.add(new OptionalKind(wiring, declaration, host));
      kinds.declarations.add(declaration);
    } else {
      this.attach(open());
    }
  }

  attach(entry: DeclaredKind): void {
    const { views, loop, router, ending } = this.#parts;
    views.kinds.add(entry);
    views.kinds.declarations.add(entry.declaration);
    entry.informer.follow((event) => router.route(entry, event));
    entry.demanded?.listen({
      route: (one, event) => router.route(one, event),
      wake: (key) => void loop.wake(key, { type: "start" }),
    });
    void views.crds.inspect(entry.kind, entry.informer.available, ending);
  }

  /** Closes the entries for a kind, other than `for`. Resolves to whether there were any. */
  async remove(kind: Kind): Promise<boolean> {
    const { kinds, optionals } = this.#parts.views;
    const unwanted = [...kinds.declarations].filter(
      (each) => each.relation !== "for" && isSameKind(each.kind, kind),
    );
    const entries = kinds.all.filter(({ declaration }) => unwanted.includes(declaration));
    const followed = [...optionals].filter(({ declaration }) => unwanted.includes(declaration));
    for (const declaration of unwanted) kinds.declarations.delete(declaration);
    for (const entry of entries) kinds.delete(entry);
    for (const optional of followed) optionals.delete(optional);
    await Promise.all([...entries, ...followed].map((each) => each.close()));
    return unwanted.length > 0;
  }

  async close(): Promise<void> {
    const { kinds, optionals } = this.#parts.views;
    await Promise.all([...optionals, ...kinds.all].map((each) => each.close()));
  }
}
