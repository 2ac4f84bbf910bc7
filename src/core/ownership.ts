import { whenAborted } from "./async.js";
import type { Tenure, TenureWork } from "./tenure.js";

/** Brings the tenures that this process holds together with the workers that need them, as both come and go. */
export class Ownership {
  readonly #workers = new Set<TenureWork>();
  readonly #working = new Map<Tenure, Set<Promise<void>>>();

  get tenures(): Tenure[] {
    return [...this.#working.keys()];
  }

  /** Offers a tenure to every worker, present and future. Resolves once it has drained and they are done. */
  readonly serve: TenureWork = async (tenure) => {
    const working = new Set<Promise<void>>();
    this.#working.set(tenure, working);
    for (const work of this.#workers) begin(work, tenure, working);
    await whenAborted(tenure.draining);
    this.#working.delete(tenure);
    await Promise.all(working);
  };

  /** `work` is called for each tenure and must not reject. The result ends the offers, not the work begun. */
  join(work: TenureWork): () => void {
    this.#workers.add(work);
    for (const [tenure, working] of this.#working) begin(work, tenure, working);
    return () => this.#workers.delete(work);
  }
}

function begin(work: TenureWork, tenure: Tenure, working: Set<Promise<void>>): void {
  const done = work(tenure).finally(() => working.delete(done));
  working.add(done);
}
