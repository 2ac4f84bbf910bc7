import type { KubeObject, Ref } from "../../core/object.js";
import { isOlder } from "../../core/resource-version.js";
import type { OwnWrite } from "./own-write.js";

/** Every older state of the object is outdated. If it is absent or unselected, no event may ever say so. */
export interface VersionEffect {
  readonly type: "version";
  readonly resourceVersion: string;
  readonly selected: boolean;
  /** For a whole namespace, the UIDs that a list found in it at this version. */
  readonly alive?: ReadonlySet<string>;
}

export type Effect =
  | VersionEffect
  | { readonly type: "gone"; readonly uid: string }
  /** The write may or may not have happened. Only the server can tell. */
  | { readonly type: "unknown" };

/** Something that this process knows and the cache may not yet. An empty name stands for a whole namespace. */
export interface Expectation extends Ref {
  readonly effect: Effect;
  readonly recordedAt: number;
  readonly cause: OwnWrite | undefined;
}

/** Whether a copy is, or may be, from before the effect. */
export function contradicts({ metadata }: KubeObject, effect: Effect): boolean {
  if (effect.type === "unknown") return true;
  return effect.type === "gone"
    ? metadata.uid === effect.uid
    : isOlder(metadata.resourceVersion, effect.resourceVersion);
}

/** Expectations in the order of their versions, so that an event finds those it has passed without a search. */
export class VersionOrder {
  #entries: { readonly resourceVersion: string; readonly expectation: Expectation }[] = [];

  /** Replies come nearly in order, so the place is near the end. */
  add(resourceVersion: string, expectation: Expectation): void {
    const before = this.#entries.findLastIndex((entry) => !isOlder(resourceVersion, entry.resourceVersion));
    this.#entries.splice(before + 1, 0, { resourceVersion, expectation });
  }

  /** Removes and returns those at or before a version. */
  takeUpTo(resourceVersion: string): Expectation[] {
    const end = this.#entries.findIndex((entry) => isOlder(resourceVersion, entry.resourceVersion));
    return this.#entries.splice(0, end < 0 ? Infinity : end).map(({ expectation }) => expectation);
  }

  retain(isKept: (expectation: Expectation) => boolean): void {
    this.#entries = this.#entries.filter(({ expectation }) => isKept(expectation));
  }
}
