import type { Loop } from "../../controller/loop/loop.js";
import { isRecord } from "../../core/json.js";
import { type KubeObject, refOf } from "../../core/object.js";
import { maskSecrets } from "../mask-secrets.js";
import type { Runtime } from "../runtime.js";
import type { History } from "./history.js";
import type { Account, Row, State } from "./model.js";
import { formatDuration, shorten } from "./wording.js";

const longestSummary = 240;

/** The keys of one controller, as they are at one moment. It lasts for one request. */
export class Subjects {
  readonly loop: Loop;
  readonly #runtime: Runtime;
  readonly #history: History;
  readonly #slowed: ReadonlyMap<string, readonly string[]>;
  readonly #running: ReadonlyMap<string, number>;
  readonly #tenures;

  constructor(runtime: Runtime, history: History, loop: Loop) {
    this.loop = loop;
    this.#runtime = runtime;
    this.#history = history;
    this.#slowed = loop.fights.slowed;
    this.#running = loop.queue.stats.running;
    this.#tenures = [...loop.tenures];
  }

  /** A loop's first informer is that of its own kind. */
  get stores() {
    return this.loop.informers[0]?.members.map(({ store }) => store) ?? [];
  }

  objectOf(key: string): KubeObject | undefined {
    return this.stores.map((store) => store.get(refOf(key))).find(Boolean);
  }

  /** A key can outlive its object, as when a handler for the deletion keeps failing. */
  has(key: string): boolean {
    return this.objectOf(key) !== undefined || this.loop.queue.failures.has(key);
  }

  stateOf(key: string, object: KubeObject | undefined): State {
    if (!this.#tenures.some((tenure) => tenure.covers(key))) return "elsewhere";
    const result = this.#history.lastResult(this.loop.name, key);
    if (this.#slowed.has(key)) return "looping";
    if (result === "terminal") return "terminal";
    // One conflict is ordinary.
    if ((this.loop.queue.failures.get(key) ?? 0) > (result === "conflict" ? 2 : 0)) return "failing";
    if (unreadyCondition(object)) return "unready";
    return result ? "ok" : "pending";
  }

  rowOf(key: string): Row {
    const { name: controller, kind } = this.loop;
    const object = this.objectOf(key);
    const state = this.stateOf(key, object);
    const [last] = this.#history.runs(controller, key, this.#runtime.client.clock.now(), 1);
    const summaries: Record<State, () => string> = {
      failing: () => last?.error ?? "Its last run failed",
      terminal: () => last?.error ?? "",
      looping: () => `Keeps rewriting ${this.#slowed.get(key)?.join(", ") ?? ""}`,
      unready: () => {
        const { reason = "", message = "" } =
          this.conditionsOf(key).find(({ type }) => type === "Ready") ?? {};
        return [reason, message].filter(Boolean).join(": ");
      },
      ok: () => "",
      pending: () => "No run is on record",
      elsewhere: () => "",
    };
    const summary = shorten(summaries[state](), longestSummary);
    return { controller, kind: kind.kind, key, state, summary, ranAgoMs: last?.agoMs };
  }

  conditionsOf(key: string): Account["conditions"] {
    const touched = [{ ...this.loop.kind, ...refOf(key) }, ...this.#history.lastReads(this.loop.name, key)];
    const text = (value: unknown) => (typeof value === "string" ? value : "");
    const object = this.objectOf(key);
    return conditionsIn(object).map(({ type, status, reason, message, observedGeneration }) => ({
      isOutdated: Number(observedGeneration) < Number(object?.metadata.generation),
      type: text(type),
      status: text(status),
      reason: text(reason),
      message: shorten(maskSecrets(this.#runtime, touched, text(message)), 1000),
    }));
  }

  nextFor(key: string, state: State): string {
    const now = this.#runtime.client.clock.now();
    const [since, dueAt] = [this.#running.get(key), this.loop.queue.dueAt(key)];
    const failures = this.loop.queue.failures.get(key) ?? 0;
    if (since !== undefined) return `Running now, for ${formatDuration(now - since)}.`;
    if (state === "elsewhere") return "This replica does not hold it, or its caches have yet to sync.";
    if (state === "looping") return "Slowed, because something keeps undoing its writes.";
    if (dueAt !== undefined) {
      const delay = formatDuration(Math.max(0, dueAt - now));
      return state === "failing"
        ? `Retries in ${delay}, after ${failures} failed in a row.`
        : `Runs again in ${delay}.`;
    }
    if (state === "failing") return "Waits for a worker, to retry.";
    if (state === "pending") return "Waits for a worker, or last ran too long ago to be remembered.";
    const wait = "when it, or anything that it reads or owns, changes.";
    return state === "terminal" ? `No retry. Runs again ${wait}` : `Runs again ${wait}`;
  }
}

export function unreadyCondition(object: KubeObject | undefined): Record<string, unknown> | undefined {
  return conditionsIn(object).find(({ type, status }) => type === "Ready" && status !== "True");
}

function conditionsIn(object: KubeObject | undefined): Record<string, unknown>[] {
  const conditions = object && "status" in object && isRecord(object.status) && object.status.conditions;
  return Array.isArray(conditions) ? conditions.filter(isRecord) : [];
}
