import { keyOf, type KubeObject } from "../../core/object.js";
import { type Listing, type State, states } from "./model.js";
import type { Subjects } from "./subject.js";
import { stateNames } from "./wording.js";

interface Match {
  readonly subjects: Subjects;
  readonly key: string;
  readonly rank: number;
}

/** The first keys, worst first, whose controller, kind, state and name have all the words of a search. */
export function listingOf(all: readonly Subjects[], search: string, limit: number): Listing {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const counts: Partial<Record<State, number>> = {};
  let matches = 0;
  // Never more than twice the limit, so that a large cache is not sorted for every request.
  let first: Match[] = [];
  let cutoff: Match | undefined;

  for (const subjects of all) {
    const { name, kind, queue } = subjects.loop;
    const consider = (key: string, object?: KubeObject) => {
      const state = subjects.stateOf(key, object);
      const text = words.length > 0 ? `${name} ${kind.kind} ${stateNames[state]} ${key}`.toLowerCase() : "";
      if (!words.every((word) => text.includes(word))) return;
      matches++;
      counts[state] = (counts[state] ?? 0) + 1;
      const match = { subjects, key, rank: states.indexOf(state) };
      if (cutoff && compare(match, cutoff) >= 0) return;
      if (first.push(match) < 2 * limit) return;
      first = first.sort(compare).slice(0, limit);
      cutoff = first.at(-1);
    };
    for (const store of subjects.stores)
      for (const object of store.list()) consider(keyOf(object.metadata), object);
    for (const key of queue.failures.keys()) if (!subjects.objectOf(key)) consider(key);
  }
  const rows = first.sort(compare).slice(0, limit);
  return { rows: rows.map(({ subjects, key }) => subjects.rowOf(key)), matches, counts };
}

function compare(a: Match, b: Match): number {
  return a.rank - b.rank || (a.key < b.key ? -1 : Number(a.key > b.key));
}
