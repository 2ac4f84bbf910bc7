/*
 * A streamed list is a watch that sends an ADDED for every object and then a bookmark that marks the end. Some proxies
 * and aggregated servers accept the request, ignore the option, and so serve an ordinary watch. That also starts with
 * an ADDED for every object, but goes on to the changes with no mark between.
 *
 * On an idle kind that shows as silence. On a busy one there is none, so the list is taken to have overrun its end
 * when something comes that is not part of a list:
 *
 * - any event other than an ADDED;
 * - an ADDED that is newer than the server was once the list had begun. That takes a request to find out, so it is
 *   asked only about a list that is still going after a few seconds.
 *
 * A wrong verdict costs little, because paging gives the same objects.
 *
 * Servers stream lists by default in Kubernetes 1.32 and from 1.34, and need etcd 3.5.13 or later for it.
 */
import type { Client, WatchEvent } from "../../client/client.js";
import { ignore } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { describeKind, type Kind } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import { isOlder, isOrdered } from "../../core/resource-version.js";
import type { Timeline } from "./timeline.js";

/** A list that is being collected. Nothing of it shows in the store until `commit`. */
export interface Listing {
  add(fresh: KubeObject): void;
  commit(resourceVersion: string): void;
}

/** By then the server has chosen the list's version, as it waits at most 3 s for its own cache. */
const askVersionAfterMs = 4000;
/** Older servers send the mark on a timer of about a second, so a few changes may come before it. */
const markDueMs = 3000;

/** The first part of one stream, up to the mark. */
export class StreamedList {
  readonly listing: Listing;
  /** How many objects have come. */
  size = 0;
  /** Whether changes came and the mark did not follow. */
  hasOverrun = false;
  readonly #clock: Clock;
  /** A version that no object of the list is newer than. */
  #ceiling: string | undefined;
  #hasDeletion = false;
  #giveUp = ignore;
  #cancelQuestion = ignore;
  #cancelDeadline: (() => void) | undefined;

  constructor(listing: Listing, clock: Clock) {
    this.listing = listing;
    this.#clock = clock;
  }

  /** Starts the timers once the stream is open. `giveUp` must end the stream, and abort `signal`. */
  open(timeline: Timeline, signal: AbortSignal, giveUp: () => void): void {
    this.#giveUp = giveUp;
    this.#cancelQuestion = this.#clock.after(askVersionAfterMs, () => {
      // Without an answer the list goes on, and the other signs still count.
      timeline.serverVersion(signal).then((version) => {
        if (isOrdered(version)) this.#ceiling = version;
      }, ignore);
    });
  }

  /** Takes an event, and returns whether it completes the list. */
  take({ type, object }: WatchEvent<KubeObject>): boolean {
    const { annotations, resourceVersion } = object.metadata;
    if (type === "BOOKMARK" && annotations?.["k8s.io/initial-events-end"] === "true") {
      this.close();
      // A listing cannot take an object back.
      if (this.#hasDeletion) this.#giveUp();
      return !this.#hasDeletion;
    }
    if (type === "ADDED") this.size++;
    if (type === "DELETED") this.#hasDeletion = true;
    else if (type !== "BOOKMARK") this.listing.add(object);
    if (type !== "ADDED" || (this.#ceiling !== undefined && isOlder(this.#ceiling, resourceVersion))) {
      this.#cancelDeadline ??= this.#clock.after(markDueMs, () => {
        this.hasOverrun = true;
        this.#giveUp();
      });
    }
    return false;
  }

  close(): void {
    this.#cancelQuestion();
    this.#cancelDeadline?.();
  }
}

const unendingKinds = new WeakMap<Client, Set<string>>();

/** Whether a streamed list of this kind has never ended. All of a client's informers learn that from the first. */
export function isUnending(client: Client, kind: Kind): boolean {
  return unendingKinds.get(client)?.has(describeKind(kind)) ?? false;
}

export function noteUnending(client: Client, kind: Kind): void {
  unendingKinds.set(client, (unendingKinds.get(client) ?? new Set<string>()).add(describeKind(kind)));
}
