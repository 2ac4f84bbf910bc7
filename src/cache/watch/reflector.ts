import type { Client } from "../../client/client.js";
import { ConnectionError } from "../../client/call/connection-error.js";
import { abortable, LinkedAbort } from "../../core/async.js";
import { type Backoff, backoffMs, pause } from "../../core/clock.js";
import { ApiError, KindNotServedError, NotFoundError, toError } from "../../core/errors.js";
import type { KubeObject } from "../../core/object.js";
import type { Selection } from "../selection.js";
import type { Timeline } from "./timeline.js";
import type { WatchHealth } from "./watch-health.js";
import { Watchdog } from "./watchdog.js";

/** A list being collected. Nothing of it shows until `commit`, so a failed one is never taken for the truth. */
export interface Listing {
  add(fresh: KubeObject): void;
  commit(resourceVersion: string): void;
}

export interface ReflectorTarget {
  readonly namespace: string | undefined;
  readonly selection: Selection;
  readonly health: WatchHealth;
  readonly timeline: Timeline;
  readonly isSynced: boolean;
  /** The version that the store has reached. */
  readonly resourceVersion: string;
  beginList(): Promise<Listing>;
  /** The kind is no longer served, so it has no objects. */
  empty(): void;
  change(type: "ADDED" | "MODIFIED" | "DELETED", fresh: KubeObject): void;
  progress(resourceVersion: string): void;
}

const failureBackoff: Backoff = { firstMs: 250, maxMs: 15_000, jitter: 1 };
/** For watches that open but end at once with nothing said. */
const reopenBackoff: Backoff = { firstMs: 5, maxMs: 500, jitter: 1 };
const missingPoll: Backoff = { firstMs: 1000, maxMs: 1000, jitter: 0.5 };
/** A server that has just started can omit a CRD for a moment, and emptying the cache then would do harm. */
const verdictsBeforeEmptying = 3;

/**
 * How long a watch may be silent before it is reopened, which is no failure. Bookmarks come once a minute and
 * just before a watch times out. Without pings, a quiet watch is kept short, so that it gets one in time.
 */
const silenceMs = { pinged: 90_000, unpinged: 25_000, listing: 10_000 };
const quietWatchMs = 20_000;
/** A watch from a version that the server has not reached gets no error, and no bookmark either. */
const suspiciousSilenceMs = 80_000;
/** So many watches in a row that end with nothing said mean that something between us cannot stream. */
const suspiciousEmptyWatches = 50;
/** Without pings, the kept-alive sockets may have died with a silent watch's. These tries outlast them. */
const hastyOpens = { count: 6, limitMs: 4000 };

/** Lists and watches one selection for ever, and heals from every failure. */
export class Reflector {
  readonly #client: Client;
  readonly #target: ReflectorTarget;
  #attempt: LinkedAbort | undefined;
  #next: "list" | "watch" | "check version" | "check kind" = "list";
  #failures = 0;
  #emptyWatches = 0;
  #missingVerdicts = 0;
  #heardAt = 0;
  #keepWatchShort = false;
  #hastyOpensLeft = 0;

  constructor(client: Client, target: ReflectorTarget) {
    this.#client = client;
    this.#target = target;
  }

  /** Never rejects. */
  async run(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      const attempt = (this.#attempt = new LinkedAbort(stop));
      try {
        await this.#step(attempt.signal);
      } catch (error) {
        if (!attempt.signal.aborted)
          await pause(this.#client.clock, this.#recover(toError(error)), attempt.signal);
      }
      attempt.release();
    }
  }

  /** Abandons what is under way and lists afresh. */
  relist(): void {
    this.#next = "list";
    this.#attempt?.abort();
  }

  #step(signal: AbortSignal): Promise<void> {
    switch (this.#next) {
      case "list":
        return this.#list(signal);
      case "watch":
        return this.#watch(signal);
      case "check version":
        return this.#checkVersion(signal);
      case "check kind":
        return this.#checkKind(signal);
    }
  }

  /** Chooses the step after a failure, and returns the delay before it. */
  #recover(error: Error): number {
    const code = error instanceof ApiError ? error.code : undefined;
    const delayMs = backoffMs(this.#client.clock, failureBackoff, ++this.#failures);
    if (error instanceof NotFoundError || error instanceof KindNotServedError) {
      this.#next = "check kind";
      if (this.#failures === 1) return 0;
    } else if (code !== undefined && code !== 429 && code !== 401) {
      this.#next = "list";
    } else if (this.#next === "watch" && code === undefined) {
      // An event that cannot be read would come again from the same version.
      this.#next = error instanceof ConnectionError ? "check version" : "list";
    }
    if (error instanceof ConnectionError || (code ?? 0) >= 500) this.#target.timeline.doubt();
    // An expired version is routine, and so is the 429 of a new CRD, unless they keep happening.
    if ((code !== 410 && code !== 429) || this.#failures > 2) this.#target.health.failed(error);
    const askedSeconds = error instanceof ApiError ? error.status.details?.retryAfterSeconds : undefined;
    return Math.max(delayMs, Math.min(askedSeconds ?? 0, 60) * 1000);
  }

  async #list(signal: AbortSignal): Promise<void> {
    try {
      await this.#watch(signal, await this.#target.beginList());
    } catch (error) {
      const isThrottled = error instanceof ApiError && error.code === 429;
      if (this.#next !== "list" || isThrottled || signal.aborted) throw error;
    }
    // Still no list: this server cannot stream one, at least not now.
    if (this.#next !== "list" || signal.aborted) return;

    const { selection, namespace } = this.#target;
    const listing = await this.#target.beginList();
    let resourceVersion = "";
    for await (const page of this.#client.pages(selection.kind, {
      ...selection.request,
      namespace,
      signal,
    })) {
      for (const item of page.items) listing.add(item);
      resourceVersion = page.resourceVersion;
    }
    this.#commit(listing, resourceVersion, signal);
  }

  #commit(listing: Listing, resourceVersion: string, signal: AbortSignal): void {
    signal.throwIfAborted();
    this.#next = "watch";
    this.#heardAt = this.#client.clock.now();
    listing.commit(resourceVersion);
  }

  /** Follows one stream to its end. With a listing, the stream starts with every existing object. */
  async #watch(signal: AbortSignal, listing?: Listing): Promise<void> {
    const { clock } = this.#client;
    const { selection, namespace, health } = this.#target;
    const stream = new LinkedAbort(signal);
    const state: { openedAt?: number; pinged?: boolean; heard?: boolean } = {};
    const watchdog = new Watchdog(clock, () => {
      if (state.openedAt !== undefined) {
        this.#keepWatchShort = !state.pinged;
        this.#hastyOpensLeft = state.pinged ? 0 : hastyOpens.count;
      } else {
        this.#hastyOpensLeft--;
        health.failed(new ConnectionError(`A new watch got no answer within ${hastyOpens.limitMs} ms.`));
      }
      stream.abort();
    });
    if (this.#hastyOpensLeft > 0) watchdog.arm(hastyOpens.limitMs);
    const follow = () => {
      watchdog.arm(state.pinged ? silenceMs.pinged : silenceMs.unpinged);
      health.watching();
    };

    try {
      const events = this.#client.watch(selection.kind, {
        ...selection.request,
        ...(listing ? { sendInitialEvents: true } : { resourceVersion: this.#target.resourceVersion }),
        namespace,
        bookmarks: true,
        timeoutMs: this.#keepWatchShort && !listing ? quietWatchMs : 300_000 * (1 + clock.random()),
        signal: stream.signal,
        onOpen: ({ pinged }) => {
          Object.assign(state, { openedAt: clock.now(), pinged });
          this.#hastyOpensLeft = 0;
          if (listing) watchdog.arm(silenceMs.listing);
          else follow();
        },
      });
      for await (const { type, object } of events) {
        if (stream.signal.aborted) break;
        watchdog.feed();
        if (!listing) {
          state.heard = true;
          if (type === "BOOKMARK") this.#target.progress(object.metadata.resourceVersion);
          else this.#target.change(type, object);
          if (type !== "BOOKMARK") this.#keepWatchShort = false;
        } else if (type !== "BOOKMARK") {
          if (type === "DELETED") break;
          listing.add(object);
        } else if (object.metadata.annotations?.["k8s.io/initial-events-end"] === "true") {
          this.#commit(listing, object.metadata.resourceVersion, signal);
          listing = undefined;
          follow();
        }
      }
    } catch (error) {
      // A stream that was cut is resumed like one that ended.
      const isOpen = state.openedAt !== undefined;
      if (!stream.signal.aborted && !(isOpen && error instanceof ConnectionError)) throw error;
    } finally {
      watchdog.stop();
      stream.abort();
      if (state.heard) this.#heardAt = clock.now();
      if (state.heard || clock.now() - (state.openedAt ?? Infinity) > quietWatchMs / 2) {
        this.#failures = this.#emptyWatches = 0;
      }
    }

    if (listing || signal.aborted || state.openedAt === undefined) return;
    // Servers without a watch cache send no bookmarks, which would do this.
    if (this.#emptyWatches === 0) this.#target.progress(this.#target.resourceVersion);
    if (clock.now() - this.#heardAt > suspiciousSilenceMs) {
      if (this.#emptyWatches >= suspiciousEmptyWatches) {
        throw new Error("Every watch ends at once. Check that the proxies on the way pass on streams.");
      }
      this.#next = "check version";
    }
    if (!state.heard) await pause(clock, backoffMs(clock, reopenBackoff, ++this.#emptyWatches), signal);
  }

  async #checkVersion(signal: AbortSignal): Promise<void> {
    await abortable(this.#target.timeline.check(), signal);
    // A server that is behind us has ended this attempt, for a new list.
    signal.throwIfAborted();
    this.#next = "watch";
    this.#heardAt = this.#client.clock.now();
  }

  /** Only discovery can tell a deleted CRD from a stray 404. */
  async #checkKind(signal: AbortSignal): Promise<void> {
    const { clock, discovery } = this.#client;
    try {
      await discovery.resolve(this.#target.selection.kind, { fresh: true, signal });
      this.#missingVerdicts = 0;
      this.#next = "list";
    } catch (error) {
      if (!(error instanceof KindNotServedError)) throw error;
      const wasServed = this.#target.isSynced;
      this.#failures = 0;
      this.#target.health.missing(error, { wasServed });
      if (++this.#missingVerdicts >= verdictsBeforeEmptying && wasServed) this.#target.empty();
      await pause(clock, backoffMs(clock, missingPoll, 1), signal);
    }
  }
}
