import type { KubeObject } from "../../core/object.js";
import { refOf } from "../../core/refs.js";
import { type Listing, type Row, type State, states } from "./model.js";
import type { Subjects } from "./subject.js";

export interface ListingQuery {
  readonly search: string;
  /** Only keys in this state are listed, unless it is empty. */
  readonly state: string;
  readonly limit: number;
  /** A key that is to be listed with its neighbours, however far down it is. */
  readonly chosen: { readonly controller: string; readonly cluster: string; readonly key: string };
}

interface Match {
  readonly subjects: Subjects;
  readonly key: string;
  readonly state: State;
  /** Lower comes first. */
  readonly rank: number;
}

/** How well a key fits a search, best first: by its whole name, by a part of that, or by what is said of it. */
const fits = { whole: 0, part: 1, mention: 2 };
const mostWords = 10;
/** How many rows are listed on each side of a chosen key that is far down. */
const reach = 40;

/** The keys that have all the words of a search: the best fits first, and among equal ones the worst states. */
export function listingOf(all: readonly Subjects[], query: ListingQuery): Listing {
  const words = query.search.toLowerCase().split(/\s+/, mostWords).filter(Boolean);
  const matchOf = (subjects: Subjects, key: string, object: KubeObject | undefined): Match | undefined => {
    const state = subjects.stateOf(key, object);
    const fit = words.length > 0 ? fitOf(subjects, key, object, state, words) : fits.whole;
    return fit === undefined
      ? undefined
      : { subjects, key, state, rank: fit * states.length + states.indexOf(state) };
  };
  const isListed = (match: Match | undefined): match is Match =>
    match !== undefined && (!query.state || match.state === query.state);
  const { controller, cluster, key: chosenKey } = query.chosen;
  const chosen = all
    .filter(
      (subjects) =>
        subjects.loop.name === controller &&
        (subjects.loop.cluster ?? "") === cluster &&
        subjects.has(chosenKey),
    )
    .map((subjects) => matchOf(subjects, chosenKey, subjects.objectOf(chosenKey)))
    .find(isListed);

  const counts: Partial<Record<State, number>> = {};
  const first = new Foremost(query.limit, compare);
  const [above, below] = [new Foremost(reach, (a, b) => compare(b, a)), new Foremost(reach + 1, compare)];
  for (const subjects of all) {
    subjects.forEach((key, object) => {
      const match = matchOf(subjects, key, object);
      if (match) counts[match.state] = (counts[match.state] ?? 0) + 1;
      if (!isListed(match)) return;
      first.offer(match);
      if (chosen) (compare(match, chosen) < 0 ? above : below).offer(match);
    });
  }

  const listing = { rows: first.take().map(rowOf), matches: first.offered, counts };
  // The last of the first rows counts as far down, so that the arrow keys can go on from it.
  if (!chosen || above.offered < query.limit - 1) return listing;
  const before = above.take().reverse();
  const start = above.offered - before.length;
  const nearby = [...before, ...below.take()].slice(Math.max(0, query.limit - start));
  return { ...listing, nearby: { skipped: Math.max(0, start - query.limit), rows: nearby.map(rowOf) } };
}

/** A word may name a key as kubectl, a log line or the page does: `prod/web`, `shop/web`, `shops/prod/web`. It may also name its cluster. */
function fitOf(
  subjects: Subjects,
  key: string,
  object: KubeObject | undefined,
  state: State,
  words: readonly string[],
): number | undefined {
  const { name: controller, cluster = "", kind } = subjects.loop;
  const { name } = refOf(key);
  const prefixes = [kind.kind, kind.plural ?? `${kind.kind}s`, controller];
  const spellings = [key, name, ...prefixes.flatMap((prefix) => [`${prefix}/${name}`, `${prefix}/${key}`])];
  const text = ` ${spellings.join(" ")} ${cluster} `.toLowerCase();
  const others = words.filter((word) => !text.includes(word));
  if (others.length > 0) return subjects.mentions(key, object, state, others) ? fits.mention : undefined;
  return words.some((word) => text.includes(` ${word} `)) ? fits.whole : fits.part;
}

function rowOf({ subjects, key }: Match): Row {
  return subjects.rowOf(key);
}

function compare(a: Match, b: Match): number {
  return (
    a.rank - b.rank ||
    compareText(a.key, b.key) ||
    compareText(a.subjects.loop.name, b.subjects.loop.name) ||
    compareText(a.subjects.id, b.subjects.id)
  );
}

function compareText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

/** Keeps the first few of many matches. It holds at most twice that, so a large cache is never sorted whole. */
class Foremost {
  offered = 0;
  readonly #count: number;
  readonly #compare: typeof compare;
  #kept: Match[] = [];
  #cutoff: Match | undefined;

  constructor(count: number, order: typeof compare) {
    this.#count = count;
    this.#compare = order;
  }

  offer(match: Match): void {
    this.offered++;
    if (this.#cutoff && this.#compare(match, this.#cutoff) >= 0) return;
    if (this.#kept.push(match) < 2 * this.#count) return;
    this.#kept = this.take();
    this.#cutoff = this.#kept.at(-1);
  }

  take(): Match[] {
    return this.#kept.sort(this.#compare).slice(0, this.#count);
  }
}
