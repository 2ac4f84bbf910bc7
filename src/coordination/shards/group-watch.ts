import { abortable, deferred, LinkedAbort, type Deferred } from "../../core/async.js";
import { pause } from "../../core/clock.js";
import { isOlder } from "../../core/resource-version.js";
import type { Setting } from "../lease/setting.js";
import { Trouble } from "../lease/trouble.js";
import { shardingVerbs } from "../verbs.js";
import { groupLabels, type Layout } from "./format.js";
import type { GroupView } from "./group-view.js";

/**
 * Feeds a view by list and watch. It is no informer because it must notice a dead stream well within a renewal
 * deadline. Our own renewals tell it: each must come back as an event.
 */
export class GroupWatch {
  readonly #layout: Layout;
  readonly #view: GroupView;
  readonly #setting: Setting;
  readonly #waiting = new Map<Deferred<void>, string>();
  #version: string | undefined;
  #stream: LinkedAbort | undefined;

  constructor(layout: Layout, view: GroupView, setting: Setting) {
    this.#layout = layout;
    this.#view = view;
    this.#setting = setting;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, store, timing } = this.#setting;
    const labels = groupLabels(this.#layout);
    const listing = new Trouble(this.#setting, `list the Leases of "${this.#layout.name}"`, shardingVerbs);
    const watching = new Trouble(this.#setting, `watch the Leases of "${this.#layout.name}"`, shardingVerbs);
    while (!signal.aborted) {
      const startedAt = clock.now();
      const stream = new LinkedAbort(signal);
      try {
        const { items, resourceVersion } = await store.list(labels, signal);
        listing.clear();
        this.#view.replace(items);
        this.#advance(resourceVersion);
        this.#stream = stream;
        for await (const { type, object } of store.watch(labels, resourceVersion, stream.signal)) {
          watching.clear();
          if (type === "DELETED") this.#view.remove(object);
          else if (type !== "BOOKMARK") this.#view.put(object);
          this.#advance(object.metadata.resourceVersion);
        }
      } catch (error) {
        if (!stream.signal.aborted) (this.#stream ? watching : listing).report(error);
      }
      this.#stream = undefined;
      stream.abort();
      // While watches fail this polls, often enough to confirm each renewal in time.
      await pause(clock, startedAt + timing.retryMs / 2 - clock.now(), signal);
    }
  }

  /** Waits until the view has every change up to a version. The empty version waits for the first list. */
  async reach(version: string, signal: AbortSignal): Promise<void> {
    if (this.#version !== undefined && !isOlder(this.#version, version)) return;
    const { clock, timing } = this.#setting;
    const reached = deferred();
    this.#waiting.set(reached, version);
    const relistSoon = (): (() => void) =>
      clock.after(timing.retryMs / 2, () => {
        this.#stream?.abort();
        cancel = relistSoon();
      });
    let cancel = relistSoon();
    try {
      await abortable(reached.promise, signal);
    } finally {
      cancel();
      this.#waiting.delete(reached);
    }
  }

  #advance(version: string): void {
    this.#version = version;
    for (const [reached, wanted] of this.#waiting) if (!isOlder(version, wanted)) reached.resolve();
  }
}
