import { ignore } from "../../core/async.js";
import { controllersOf, type Runtime } from "../runtime.js";
import type { Sample } from "./model.js";

const everyMs = 1000;
const mostSamples = 300;

/** Samples each controller's queue and counts its runs, once a second. */
export class Activity {
  readonly #runtime: Runtime;
  #byController = new Map<string, { readonly samples: Sample[]; runs: number; errors: number }>();
  #cancel = ignore;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** `onSample` is for other work that is due once a second. */
  start(onSample: () => void): void {
    this.#cancel = this.#runtime.env.clock.after(everyMs, () => {
      this.#sample();
      onSample();
      this.start(onSample);
    });
  }

  stop(): void {
    this.#cancel();
  }

  count(controller: string, { hasFailed }: { hasFailed: boolean }): void {
    const tally = this.#byController.get(controller) ?? { samples: [], runs: 0, errors: 0 };
    this.#byController.set(controller, tally);
    tally.runs++;
    if (hasFailed) tally.errors++;
  }

  samplesOf(controller: string): readonly Sample[] {
    return this.#byController.get(controller)?.samples ?? [];
  }

  /** The map is made anew, which drops the controllers that have stopped. */
  #sample(): void {
    this.#byController = new Map(
      [...controllersOf(this.#runtime)].map(([name, loops]) => {
        const { samples = [], runs = 0, errors = 0 } = this.#byController.get(name) ?? {};
        const depth = loops.reduce((sum, { queue: { stats } }) => sum + stats.fresh + stats.background, 0);
        const sample: Sample = [depth, runs, errors];
        return [name, { samples: [...samples.slice(1 - mostSamples), sample], runs: 0, errors: 0 }];
      }),
    );
  }
}
