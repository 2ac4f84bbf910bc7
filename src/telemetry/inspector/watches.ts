import type { Watch } from "../../cache/cache.js";
import type { InformerHandle } from "../../cache/handle.js";
import { messageOf } from "../../core/errors.js";
import type { Runtime } from "../runtime.js";
import type { Warning } from "./model.js";
import { formatCount, formatDuration, shorten } from "./wording.js";

const mostNamed = 3;
const longestName = 120;
const longestError = 400;

/** Every watch, those of controllers that have a client and a cache of their own included. */
export function allWatches(runtime: Runtime): Watch[] {
  return [runtime.cache, ...runtime.otherCaches()].flatMap(({ watchStates }) => watchStates);
}

/** The watches behind a handle, or only the one that covers a namespace. */
export function watchesOf(handle: InformerHandle, namespace?: string): Watch[] {
  const { selection, discoveryHealth: health } = handle;
  if (health) return [{ selection, health, namespace: undefined, isSynced: false }];
  return namespace === undefined ? handle.members : [handle.memberFor(namespace) ?? []].flat();
}

/**
 * Says which watches make what is shown old or incomplete, with one warning for each kind of trouble. A watch
 * fails some time after the last news that it brought, so the age of its data is known only to be at least that.
 */
export function warningsOf(
  watches: readonly Watch[],
  now: number,
  mask?: (text: string) => string,
): Warning[] {
  const sentences: Record<Warning["type"], (names: string, age: string) => string> = {
    stale: (names, age) => `Cannot watch ${names}. What is shown of that is at least ${age} old.`,
    unlisted: (names, age) => `Cannot list ${names}, for ${age} so far. What needs that waits.`,
    missing: (names, age) => `The cluster does not serve ${names}, for ${age} so far.`,
    syncing: (names, age) => `Still listing ${names}, after ${age}. What needs that waits.`,
  };
  return (["stale", "unlisted", "missing", "syncing"] as const).flatMap((type) => {
    const troubled = watches
      .filter((watch) => troubleOf(watch) === type)
      .sort((a, b) => a.health.since - b.health.since);
    const [oldest] = troubled;
    if (!oldest) return [];
    const forMs = now - oldest.health.since;
    const age = formatDuration(Math.max(1, Math.floor(forMs / 1000)) * 1000);
    return { type, forMs, text: sentences[type](namesOf(troubled), age), error: errorOf(oldest, mask) };
  });
}

export function namesOf(watches: readonly Watch[]): string {
  const names = [...new Set(watches.map(({ selection, namespace }) => selection.describe(namespace)))];
  const named = names.slice(0, mostNamed).map((name) => shorten(name, longestName));
  const more = names.length - named.length;
  return new Intl.ListFormat("en-GB").format(more > 0 ? [...named, `${formatCount(more)} more`] : named);
}

export function errorOf({ health: { error } }: Watch, mask = (text: string) => text): string | undefined {
  return error && shorten(mask(messageOf(error)), longestError);
}

function troubleOf({ health: { state }, isSynced }: Watch): Warning["type"] | undefined {
  if (state === "missing") return "missing";
  if (state === "failing") return isSynced ? "stale" : "unlisted";
  return isSynced ? undefined : "syncing";
}
