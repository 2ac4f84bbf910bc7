import type { Loop } from "../../controller/loop/loop.js";
import type { Instruments, RunInfo } from "../../core/instruments.js";
import type { KubeObject } from "../../core/object.js";
import { keyOf, refOf } from "../../core/refs.js";
import { maskSecrets, touchedBy } from "../mask-secrets.js";
import { isFailure } from "../outcome.js";
import { loopId, loopsOf, type Runtime } from "../runtime.js";
import type { Activity } from "./activity.js";
import { History } from "./history.js";
import { storyOf } from "./story.js";

/** A run that has yet to return. */
export interface UnderWay {
  readonly info: RunInfo;
  /** On the monotonic clock. */
  readonly beganAt: number;
  /** Present once it has been aborted for taking too long. */
  timeout?: Error;
}

const none: ReadonlyMap<string, UnderWay> = new Map();

/** Listens to the runs of every controller, and keeps those under way and the history of the others. */
export class Recorder {
  readonly history = new History();
  readonly #runtime: Runtime;
  readonly #activity: Activity;
  /** By `loopId`. Each stands for one life of a loop, with its runs under way by key, and goes when that stops. */
  readonly #lives = new Map<
    string,
    { readonly loop: Loop | undefined; readonly runs: Map<string, UnderWay> }
  >();

  constructor(runtime: Runtime, activity: Activity) {
    this.#runtime = runtime;
    this.#activity = activity;
  }

  underWay(loop: string): ReadonlyMap<string, UnderWay> {
    return this.#lives.get(loop)?.runs ?? none;
  }

  /** Forgets the loops in member clusters that have ended. `controllerStopped` does not say which one has. */
  sweep(): void {
    const current = new Set(loopsOf(this.#runtime));
    for (const [id, { loop }] of this.#lives)
      if (loop?.cluster !== undefined && !current.has(loop)) this.#forget(id);
  }

  readonly instruments: Instruments = {
    aroundRun: async (info, work) => {
      const { controller, cluster, id } = info;
      const { clock } = this.#runtime.env;
      const [key, scope] = [keyOf(info.object), loopId(controller, cluster)];
      const loop = this.#loopOf(controller, cluster);
      const uid = loop && cachedObject(loop, key)?.metadata.uid;
      if (this.#lives.has(scope) && this.#lives.get(scope)?.loop !== loop) this.#forget(scope);
      const life = this.#lives.get(scope) ?? { loop, runs: new Map<string, UnderWay>() };
      this.#lives.set(scope, life);
      life.runs.set(key, { info, beganAt: clock.now() });
      const report = await work().finally(() => life.runs.delete(key));
      if (this.#lives.get(scope) !== life) return report;

      const { result, durationMs, reads } = report;
      const story = storyOf(info, report, (text) =>
        maskSecrets(this.#runtime, touchedBy(info, report), text),
      );
      this.history.add(scope, key, { id, uid, endedAt: clock.now(), durationMs, story, reads });
      this.#activity.count(controller, { hasFailed: isFailure(result) });
      return report;
    },
    runTimedOut: (controller, key, error, cluster) => {
      const run = this.underWay(loopId(controller, cluster)).get(key);
      if (run) run.timeout = error;
    },
    // A controller forgets a deleted object as soon as it has no more to do for it, though others may hold that
    // for days. When the object does go, its key is woken and forgotten once more.
    keyForgotten: (controller, key, cluster) => {
      const [loop, scope] = [this.#loopOf(controller, cluster), loopId(controller, cluster)];
      const metadata = loop && isHeld(loop, key) ? cachedObject(loop, key)?.metadata : undefined;
      if (metadata?.deletionTimestamp) this.history.retire(scope, key, metadata.uid);
      else this.history.forget(scope, key);
    },
    controllerStopped: (controller) => {
      if (this.#lives.has(controller)) this.#forget(controller);
    },
  };

  #forget(loop: string): void {
    this.#lives.delete(loop);
    this.history.forgetAll(loop);
  }

  #loopOf(controller: string, cluster: string | undefined): Loop | undefined {
    return this.#runtime.loops().findLast((loop) => loop.name === controller && loop.cluster === cluster);
  }
}

/** Reads the store directly, which never throws. A loop's first informer is that of its own kind. */
export function cachedObject({ informers }: Loop, key: string): KubeObject | undefined {
  const ref = refOf(key);
  return informers[0]?.memberFor(ref.namespace)?.store.get(ref);
}

/** Whether this replica works on a key. */
export function isHeld({ tenures }: Loop, key: string): boolean {
  return tenures.find(key) !== undefined;
}
