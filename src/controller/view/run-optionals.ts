import { ApiError, KindNotServedError, NotFoundError } from "../../core/errors.js";
import type { Kind } from "../../core/kind.js";
import type { RunInCluster } from "../loop/run-in-cluster.js";
import { type DeclaredKinds, isSameKind } from "../wake/declared-kinds.js";
import type { Dependencies } from "../wake/dependents.js";
import { hasGone, type OptionalKind } from "../wake/optional-kind.js";

interface Shared {
  readonly kinds: DeclaredKinds;
  readonly optionals: ReadonlySet<OptionalKind>;
  readonly dependencies: Dependencies;
}

/** Answers one run's questions about which kinds are served. Each question is a dependency like a read. */
export class RunOptionals {
  readonly #shared: Shared;
  readonly #run: RunInCluster;
  /** The optional kinds that the run has found unserved, or could not find out about. */
  readonly #lacked: Kind[] = [];

  constructor(shared: Shared, run: RunInCluster) {
    this.#shared = shared;
    this.#run = run;
  }

  async lacks(kind: Kind): Promise<boolean> {
    const { kinds, optionals, dependencies } = this.#shared;
    for (const optional of optionals.size > 0 && kinds.allows(kind, "read") ? optionals : []) {
      if (!isSameKind(optional.declaration.kind, kind)) continue;
      this.#run.assertOpen();
      dependencies.add(this.#run, optional, { namespace: undefined });
      let isServed = false;
      try {
        isServed = await optional.isServed(this.#run);
      } finally {
        if (!isServed) this.#lacked.push(kind);
      }
      if (!isServed) return true;
    }
    return false;
  }

  hasLacked(kind: Kind): boolean {
    return this.#lacked.some((each) => isSameKind(each, kind));
  }

  async serves(kind: Kind): Promise<boolean> {
    this.#run.assertOpen();
    if (await this.lacks(kind)) return false;
    return this.#shared.kinds
      .find(kind, "read")
      .some((entry) => entry.declaration.isOptional || !hasGone(entry));
  }
}

/** The server answers a create with 405 or 403 while the kind's CRD is being deleted, and anything with 404 afterwards. */
export function isKindGoing(error: unknown): error is Error {
  return (
    error instanceof KindNotServedError ||
    error instanceof NotFoundError ||
    (error instanceof ApiError && error.message.includes("custom resource definition is terminating"))
  );
}
