import type { ReadRecord } from "../../core/instruments.js";
import { isFailure } from "../outcome.js";
import type { RunStory, RunView } from "./model.js";

export interface Finished {
  readonly id: string;
  /** On the monotonic clock. */
  readonly endedAt: number;
  readonly durationMs: number;
  readonly story: RunStory;
  readonly reads: readonly ReadRecord[];
}

/** Stories and reads are kept as JSON, which can be measured and holds on to no other object. */
interface Kept extends Omit<Finished, "story" | "reads"> {
  readonly story: string;
  readonly times: number;
}

interface Entry {
  /** Newest first. */
  readonly runs: readonly Kept[];
  readonly reads: string;
  readonly result: RunStory["result"];
  readonly size: number;
}

const mostRuns = 20;
const mostReads = 100;
const defaultBudget = 16 * 2 ** 20;
/** Roughly what the objects around a text cost. */
const overhead = 200;

/** Entries with the least recently run first, and their total size. */
class Shelf {
  readonly entries = new Map<string, Entry>();
  size = 0;

  put(id: string, entry: Entry): void {
    this.entries.set(id, entry);
    this.size += entry.size;
  }

  take(id: string): Entry | undefined {
    const entry = this.entries.get(id);
    this.entries.delete(id);
    this.size -= entry?.size ?? 0;
    return entry;
  }
}

/** The recent runs of each key, within a budget of characters. */
export class History {
  readonly #budget: number;
  /** Apart, so that a flood of healthy runs cannot push out the one failure that someone will ask about. */
  readonly #failed = new Shelf();
  readonly #others = new Shelf();

  constructor(budget = defaultBudget) {
    this.#budget = budget;
  }

  get size(): number {
    return this.#failed.size + this.#others.size;
  }

  add(controller: string, key: string, run: Finished): void {
    const id = idOf(controller, key);
    const earlier = this.#take(id)?.runs ?? [];
    const [story, reads] = [JSON.stringify(run.story), JSON.stringify(run.reads.slice(0, mostReads))];
    const repeated = earlier[0]?.story === story ? earlier[0] : undefined;
    const { endedAt, durationMs } = run;
    const kept = { id: run.id, endedAt, durationMs, story, times: (repeated?.times ?? 0) + 1 };
    const runs = [kept, ...earlier.slice(repeated ? 1 : 0)].slice(0, mostRuns);
    const size = runs.reduce(
      (sum, each) => sum + each.story.length + overhead,
      id.length + reads.length + overhead,
    );
    const { result } = run.story;
    (isFailure(result) ? this.#failed : this.#others).put(id, { runs, reads, result, size });

    while (this.size > this.#budget) {
      const fuller = this.#failed.size > this.#others.size ? this.#failed : this.#others;
      const [oldest = ""] = fuller.entries.keys();
      fuller.take(oldest);
    }
  }

  forget(controller: string, key: string): void {
    this.#take(idOf(controller, key));
  }

  forgetAll(controller: string): void {
    const prefix = idOf(controller, "");
    for (const shelf of [this.#failed, this.#others]) {
      for (const id of shelf.entries.keys()) if (id.startsWith(prefix)) shelf.take(id);
    }
  }

  lastResult(controller: string, key: string): RunStory["result"] | undefined {
    return this.#get(controller, key)?.result;
  }

  lastReads(controller: string, key: string): ReadRecord[] {
    return JSON.parse(this.#get(controller, key)?.reads ?? "[]") as ReadRecord[];
  }

  /** Newest first. */
  runs(controller: string, key: string, now: number, most = mostRuns): RunView[] {
    const runs = this.#get(controller, key)?.runs.slice(0, most) ?? [];
    return runs.map(({ story, endedAt, ...rest }) => ({
      ...rest,
      ...(JSON.parse(story) as RunStory),
      agoMs: now - endedAt,
    }));
  }

  #get(controller: string, key: string): Entry | undefined {
    const id = idOf(controller, key);
    return this.#others.entries.get(id) ?? this.#failed.entries.get(id);
  }

  #take(id: string): Entry | undefined {
    return this.#others.take(id) ?? this.#failed.take(id);
  }
}

function idOf(controller: string, key: string): string {
  return `${controller}\0${key}`;
}
