import type { ReadRecord } from "../../core/instruments.js";
import { isSecret } from "../../core/secrets.js";
import { isFailure } from "../outcome.js";
import type { RunStory, RunView } from "./model.js";
import { longestName } from "./story.js";
import { shorten } from "./wording.js";

export interface Finished {
  readonly id: string;
  /** That of the object, if there was one. */
  readonly uid?: string | undefined;
  /** On the monotonic clock. */
  readonly endedAt: number;
  readonly durationMs: number;
  readonly story: RunStory;
  readonly reads: readonly ReadRecord[];
}

/** Stories and reads are kept as JSON, which can be measured and holds on to no other object. */
interface Kept extends Omit<Finished, "story" | "reads" | "uid"> {
  readonly story: string;
  readonly times: number;
}

interface Entry {
  /** Newest first. */
  readonly runs: readonly Kept[];
  readonly reads: string;
  readonly uid: string | undefined;
  /** That of the last run, for as long as it says what state the key is in. */
  readonly result: RunStory["result"] | undefined;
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

/** The recent runs of each key, within a budget of characters. `loop` is a `loopId`. */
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

  add(loop: string, key: string, run: Finished): void {
    const id = idOf(loop, key);
    const entry = this.#take(id);
    const uid = run.uid ?? entry?.uid;
    // A deletion and a creation can merge into one run, and the new object must not inherit the old one's past.
    const earlier = entry && entry.uid === uid ? entry.runs : [];
    const [story, reads] = [JSON.stringify(run.story), JSON.stringify(readsToKeep(run.reads))];
    const repeated = earlier[0]?.story === story ? earlier[0] : undefined;
    const { endedAt, durationMs } = run;
    const kept = { id: run.id, endedAt, durationMs, story, times: (repeated?.times ?? 0) + 1 };
    const runs = [kept, ...earlier.slice(repeated ? 1 : 0)].slice(0, mostRuns);
    const size = runs.reduce(
      (sum, each) => sum + each.story.length + overhead,
      id.length + reads.length + overhead,
    );
    const { result } = run.story;
    (isFailure(result) ? this.#failed : this.#others).put(id, { runs, reads, uid, result, size });

    while (this.size > this.#budget) {
      const fuller = this.#failed.size > this.#others.size ? this.#failed : this.#others;
      const [oldest = ""] = fuller.entries.keys();
      fuller.take(oldest);
    }
  }

  /** Keeps an object's runs although the controller is done with it, so that a last failure no longer counts. */
  retire(loop: string, key: string, uid: string): void {
    const id = idOf(loop, key);
    const entry = this.#take(id);
    if (entry?.uid === uid) this.#others.put(id, { ...entry, result: undefined });
  }

  forget(loop: string, key: string): void {
    this.#take(idOf(loop, key));
  }

  forgetAll(loop: string): void {
    const prefix = idOf(loop, "");
    for (const shelf of [this.#failed, this.#others]) {
      for (const id of shelf.entries.keys()) if (id.startsWith(prefix)) shelf.take(id);
    }
  }

  lastResult(loop: string, key: string): RunStory["result"] | undefined {
    return this.#get(loop, key)?.result;
  }

  lastReads(loop: string, key: string): ReadRecord[] {
    return JSON.parse(this.#get(loop, key)?.reads ?? "[]") as ReadRecord[];
  }

  /** Newest first. */
  runs(loop: string, key: string, now: number, most = mostRuns): RunView[] {
    const runs = this.#get(loop, key)?.runs.slice(0, most) ?? [];
    return runs.map(({ story, endedAt, ...rest }) => ({
      ...rest,
      ...(JSON.parse(story) as RunStory),
      agoMs: now - endedAt,
    }));
  }

  #get(loop: string, key: string): Entry | undefined {
    const id = idOf(loop, key);
    return this.#others.entries.get(id) ?? this.#failed.entries.get(id);
  }

  #take(id: string): Entry | undefined {
    return this.#others.take(id) ?? this.#failed.take(id);
  }
}

/** Of too many reads, those of Secrets are needed for masking, and what was missing is the likeliest answer. */
function readsToKeep(reads: readonly ReadRecord[]): ReadRecord[] {
  const rank = (read: ReadRecord) => (isSecret(read) ? 0 : read.found === 0 ? 1 : 2);
  const kept =
    reads.length > mostReads ? reads.toSorted((a, b) => rank(a) - rank(b)).slice(0, mostReads) : reads;
  const cut = (text: string | undefined) => text && shorten(text, longestName);
  return kept.map((read) => ({
    ...read,
    namespace: cut(read.namespace),
    name: cut(read.name),
    selector: cut(read.selector),
  }));
}

function idOf(loop: string, key: string): string {
  return `${loop}\0${key}`;
}
