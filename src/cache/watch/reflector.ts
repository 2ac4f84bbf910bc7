/*
 * The reflector keeps one store equal to one selection of objects on the server. It lists them, watches from the
 * list's version, and recovers from every failure until it is stopped.
 *
 * It is a state machine. Each state is one step, which ends by naming the next:
 *
 *   streaming list    Opens a watch that first sends every object. At the bookmark that ends them, it commits the
 *                     list and becomes `watching` on the same stream. If it gets no list, `paging list` follows.
 *   paging list       Lists page by page, commits, and leads to `watching`.
 *   watching          Follows one stream from the store's version, and opens another when that ends or is cut.
 *   checking version  Asks whether the server still has the store's history, and leads back to `watching`.
 *   checking kind     Asks discovery whether the kind is served, until it is, and then lists.
 *   waiting           Sleeps before another state, after a failure or a step that achieved nothing.
 *
 * `afterFailure` chooses the state that follows an error. The rest of the design comes from these races.
 *
 * A list fails halfway.
 *   1. Half of the objects arrive, and then the connection breaks.
 *   2. A store that showed them would report the other half as deleted.
 *   So a list is collected aside, in a `Listing`, and replaces the store only once it is complete.
 *
 * A streamed list never ends.
 *   1. A proxy serves the request as an ordinary watch, which has no mark after the last object.
 *   2. The stream goes on to changes, which a `StreamedList` notices, or falls silent, which the `Watchdog` does.
 *   3. Silence also comes from a dead connection, unless paging then finds no more objects than the stream had sent.
 *   So paging follows in any case, and once the proxy is known to be the cause, the kind is not streamed again.
 *
 * A new list is asked for while a step is under way.
 *   1. A step awaits the server, and will name `watching` when the answer comes.
 *   2. `relist()` is called, because a Lease was gained or the server went back in time.
 *   3. The answer comes. If the step had its way, the caller would get an older list than it asked for, or none.
 *   So `relist()` sets the state and aborts the step, and an aborted step can neither commit nor name a state.
 *   A subscriber may cause step 2 from inside a commit, so the state becomes `watching` before the commit.
 *
 * The server is restored from a backup.
 *   1. The store is at version 900, and etcd goes back to 500.
 *   2. A watch from 900 is accepted. It gets no error, no event and no bookmark until the server passes 900.
 *   3. Once the server has passed 900, nothing shows that the changes from 500 to 900 were undone.
 *   So a watch that cannot connect leads to a new list, because every restore comes with an outage. In case the
 *   outage went unseen, a long silence leads to `checking version`. If the server is behind the store, the
 *   `Timeline` calls `relist()`.
 *
 * A connection dies without being closed.
 *   1. Something on the way drops its packets. HTTP/2 pings would show that, but HTTP/1.1 has none.
 *   2. The watch is silent, exactly as it is when nothing changes.
 *   3. The watch is reopened, on a kept-alive socket that died at the same time, and hangs again.
 *   So a `Watchdog` ends a silent stream, and the `Connection` says how warily the next ones are opened.
 *
 * A server that has just started omits a CRD.
 *   1. A watch gets a 404, and discovery does not list the kind either.
 *   2. Emptying the store would tell every subscriber that all of its objects were deleted.
 *   3. A moment later the kind is served again, with all of its objects.
 *   So the store is emptied only after discovery has given the same verdict several times.
 */
import type { Client } from "../../client/client.js";
import { ConnectionError } from "../../client/call/connection-error.js";
import { sharingParts } from "../../client/options.js";
import { abortable, LinkedAbort } from "../../core/async.js";
import { type Backoff, backoffMs, type Clock, pause } from "../../core/clock.js";
import type { Env } from "../../core/env.js";
import { ApiError, KindNotServedError, NotFoundError, toError } from "../../core/errors.js";
import { describeKind } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import type { Selection } from "../selection.js";
import { isUnending, type Listing, noteUnending, StreamedList } from "./streamed-list.js";
import type { Timeline } from "./timeline.js";
import type { WatchHealth } from "./watch-health.js";
import { Watchdog } from "./watchdog.js";

/** The informer that a reflector feeds. */
export interface ReflectorTarget {
  readonly env: Env;
  readonly namespace: string | undefined;
  readonly selection: Selection;
  readonly health: WatchHealth;
  readonly timeline: Timeline;
  readonly isSynced: boolean;
  /** The version that the store has reached. */
  readonly resourceVersion: string;
  beginList(): Promise<Listing>;
  /** Removes every object from the store, because the kind is no longer served. */
  empty(): void;
  change(type: "ADDED" | "MODIFIED" | "DELETED", fresh: KubeObject): void;
  /** Records that the watch has delivered every change up to a version. */
  progress(resourceVersion: string): void;
}

type State =
  | { readonly type: "streaming list" }
  | Paging
  | Watching
  | { readonly type: "checking version" }
  | { readonly type: "checking kind" }
  | { readonly type: "waiting"; readonly delayMs: number; readonly next: State };

interface Paging {
  readonly type: "paging list";
  /** How many objects a streamed list had sent, if it has just fallen silent. */
  readonly silentAfter?: number | undefined;
}

interface Watching {
  readonly type: "watching";
  /** When a list, a version check or a stream with events last showed that the server has the store's version. */
  heardAt: number;
}

/** How far the way to the server is trusted. It changes independently of the `State`, as every stream uses it. */
type Connection =
  | { readonly type: "trusted" }
  /** A stream without pings fell silent, so the next few get little time to open. That uses up dead sockets. */
  | { readonly type: "redialling"; readonly opensLeft: number }
  /** Until an object changes, watches are kept short, so that their closing bookmark shows that they are alive. */
  | { readonly type: "quiet" };

/** What is known of one watch request. */
interface Stream {
  /** The list that the stream is still sending, if it began with one. */
  list: StreamedList | undefined;
  opened?: { readonly at: number; readonly pinged: boolean };
  /** Whether an event or a bookmark has come, other than those of the list. */
  hasSpoken: boolean;
  hasFallenSilent?: boolean;
}

const failureBackoff: Backoff = { firstMs: 250, maxMs: 15_000, jitter: 1 };
/** The delay after a watch that opens but ends at once with nothing said. */
const reopenBackoff: Backoff = { firstMs: 5, maxMs: 500, jitter: 1 };
const missingPoll: Backoff = { firstMs: 1000, maxMs: 1000, jitter: 0.5 };
/** How many times discovery must say that a kind is not served before its store is emptied. */
const verdictsBeforeEmptying = 3;

/**
 * How long a watch may be silent before it is reopened, which is no failure. Bookmarks come once a minute and
 * just before a watch times out.
 */
const silenceMs = { pinged: 90_000, unpinged: 25_000, listing: 10_000 };
/** The timeout of a watch on a quiet connection. It is below `silenceMs.unpinged`, so a bookmark comes in time. */
const quietWatchMs = 20_000;
/** How long watches may bring nothing, not even a bookmark, before the server's version is checked. */
const suspiciousSilenceMs = 80_000;
/** So many watches in a row that end with nothing said mean that something on the way cannot stream. */
const suspiciousEmptyWatches = 50;
/** How many opens are hurried while redialling, and how long each may take. They outlast the kept-alive sockets. */
const hastyOpens = { count: 6, limitMs: 4000 };

/** Lists and watches one selection until it is stopped, as the top of this file describes. */
export class Reflector {
  readonly #client: Client;
  readonly #clock: Clock;
  readonly #target: ReflectorTarget;
  #state: State = { type: "streaming list" };
  #connection: Connection = { type: "trusted" };
  /**
   * How often each setback has come in a row. The counts belong to no one state, because a setback that persists
   * sends the reflector round several states, and neither that nor a `relist()` may start its count again.
   */
  readonly #streaks = { failures: 0, emptyWatches: 0, missingVerdicts: 0 };
  /** Aborts the step that is under way. */
  #attempt: LinkedAbort | undefined;

  constructor(client: Client, clock: Clock, target: ReflectorTarget) {
    this.#client = client;
    this.#clock = clock;
    this.#target = target;
  }

  /** Takes steps until the signal aborts. It never rejects. */
  async run(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      const attempt = (this.#attempt = new LinkedAbort(stop));
      const { signal } = attempt;
      const next = await this.#step(this.#state, signal).catch((error: unknown) =>
        signal.aborted ? this.#state : this.#recover(toError(error)),
      );
      if (!signal.aborted) this.#state = next;
      attempt.release();
    }
  }

  /** Abandons the step that is under way and lists afresh. It may be called at any moment. */
  relist(): void {
    this.#state = { type: "streaming list" };
    this.#attempt?.abort();
  }

  async #step(state: State, signal: AbortSignal): Promise<State> {
    switch (state.type) {
      case "streaming list":
        return this.#streamList(signal);
      case "paging list":
        return this.#pageList(state, signal);
      case "watching":
        return this.#watch(undefined, signal);
      case "checking version":
        // If the server is behind the store, the check calls `relist()`, which overrules the result.
        await abortable(this.#target.timeline.check(), signal);
        return { type: "watching", heardAt: this.#clock.now() };
      case "checking kind":
        return this.#checkKind(signal);
      case "waiting":
        await pause(this.#clock, state.delayMs, signal);
        return state.next;
    }
  }

  /** Reports a step's failure, and gives the wait that follows it. */
  #recover(error: Error): State {
    const next = afterFailure(this.#state, error);
    const failures = ++this.#streaks.failures;
    const delayMs = backoffMs(this.#clock, failureBackoff, failures);
    if (isMissing(error) && failures === 1) return { type: "waiting", delayMs: 0, next };

    const code = error instanceof ApiError ? error.code : undefined;
    if (error instanceof ConnectionError || (code ?? 0) >= 500) this.#target.timeline.doubt();
    // An expired version is routine, and so is the 429 of a new CRD, unless they keep happening.
    if ((code !== 410 && code !== 429) || failures > 2) this.#target.health.failed(error);
    const askedSeconds = error instanceof ApiError ? error.status.details?.retryAfterSeconds : undefined;
    return { type: "waiting", delayMs: Math.max(delayMs, Math.min(askedSeconds ?? 0, 60) * 1000), next };
  }

  async #streamList(signal: AbortSignal): Promise<State> {
    const { kind, demandedName } = this.#target.selection;
    // A run waits for the list of one name, and some servers take a second to end a streamed one.
    if (demandedName !== undefined || isUnending(this.#client, kind)) return { type: "paging list" };
    try {
      return await this.#watch(new StreamedList(await this.#target.beginList(), this.#clock), signal);
    } catch (error) {
      const isThrottled = error instanceof ApiError && error.code === 429;
      if (this.#state.type === "watching" || isThrottled) throw error;
      // This server cannot stream a list, at least not now. If it has a worse problem, paging will report that.
      return { type: "paging list" };
    }
  }

  async #pageList({ silentAfter = -1 }: Paging, signal: AbortSignal): Promise<State> {
    const { selection, namespace } = this.#target;
    let listing = await this.#target.beginList();
    let [resourceVersion, size] = ["", 0];
    const onRestart = async () => (listing = await this.#target.beginList());
    const options = { ...this.#listRequest(), namespace, signal, onRestart };
    for await (const page of this.#client.pages(selection.kind, options)) {
      for (const item of page.items) listing.add(item);
      size += page.items.length;
      resourceVersion = page.resourceVersion;
    }
    if (size <= silentAfter) this.#stopStreaming();
    this.#commit(listing, resourceVersion, signal);
    return this.#state;
  }

  /**
   * The objects of the first list share their parts as they are parsed. Those of a later one must share with their
   * last versions, which is how unchanged objects are known, and a transform must be able to change what it is given.
   */
  #listRequest() {
    const { selection, isSynced } = this.#target;
    return { ...selection.request, [sharingParts]: !isSynced && !selection.transform };
  }

  #stopStreaming(): void {
    const { selection, env } = this.#target;
    if (isUnending(this.#client, selection.kind)) return;
    noteUnending(this.#client, selection.kind);
    env.logger.warn(
      `A streamed list of ${describeKind(selection.kind)} never ended, so that kind is listed in pages from now on. ` +
        "Its server, or a proxy on the way, probably ignores sendInitialEvents",
    );
  }

  /** Makes a complete list the store's content. This is the only change of state in the middle of a step. */
  #commit(listing: Listing, resourceVersion: string, signal: AbortSignal): void {
    signal.throwIfAborted();
    this.#state = { type: "watching", heardAt: this.#clock.now() };
    this.#streaks.missingVerdicts = 0;
    listing.commit(resourceVersion);
  }

  /** Follows one stream to its end. With a list, the stream starts with every existing object. */
  async #watch(list: StreamedList | undefined, signal: AbortSignal): Promise<State> {
    const stream: Stream = { list, hasSpoken: false };
    try {
      await this.#follow(stream, signal);
    } finally {
      // A stream that spoke or lasted has worked, even if it ended with an error.
      const now = this.#clock.now();
      if (stream.hasSpoken && this.#state.type === "watching") this.#state.heardAt = now;
      if (stream.hasSpoken || (stream.opened && now - stream.opened.at > quietWatchMs / 2)) {
        this.#streaks.failures = this.#streaks.emptyWatches = 0;
      }
    }

    const state = this.#state;
    if (state.type !== "watching") {
      // The stream ended before its list did.
      if (list?.hasOverrun) this.#stopStreaming();
      return { type: "paging list", silentAfter: stream.hasFallenSilent ? list?.size : undefined };
    }
    return stream.opened && !signal.aborted ? this.#afterStream(state, stream) : state;
  }

  /** Passes a stream's events to the target, until the stream ends, is cut or falls silent. */
  async #follow(stream: Stream, signal: AbortSignal): Promise<void> {
    const { selection, namespace, health, timeline, resourceVersion } = this.#target;
    const request = new LinkedAbort(signal);
    const watchdog = new Watchdog(this.#clock, () => {
      this.#connection = afterSilence(this.#connection, stream);
      stream.hasFallenSilent = stream.opened !== undefined;
      if (!stream.opened) {
        health.failed(new ConnectionError(`A new watch got no answer within ${hastyOpens.limitMs} ms.`));
      }
      request.abort();
    });
    const expectChanges = () => {
      watchdog.arm(stream.opened?.pinged ? silenceMs.pinged : silenceMs.unpinged);
      health.watching();
    };
    if (this.#connection.type === "redialling") watchdog.arm(hastyOpens.limitMs);
    const isShort = this.#connection.type !== "trusted" && !stream.list;

    try {
      const events = this.#client.watch(selection.kind, {
        ...(stream.list
          ? { ...this.#listRequest(), sendInitialEvents: true }
          : { ...selection.request, resourceVersion }),
        namespace,
        bookmarks: true,
        timeoutMs: isShort ? quietWatchMs : 300_000 * (1 + this.#clock.random()),
        signal: request.signal,
        onOpen: ({ pinged }) => {
          stream.opened = { at: this.#clock.now(), pinged };
          if (this.#connection.type === "redialling") this.#connection = { type: "quiet" };
          stream.list?.open(timeline, request.signal, () => request.abort());
          if (stream.list) watchdog.arm(silenceMs.listing);
          else expectChanges();
        },
      });
      for await (const event of events) {
        if (request.signal.aborted) break;
        const { type, object } = event;
        watchdog.feed();
        if (!stream.list) {
          stream.hasSpoken = true;
          if (type === "BOOKMARK") {
            this.#target.progress(object.metadata.resourceVersion);
          } else {
            this.#target.change(type, object);
            if (this.#connection.type !== "trusted") this.#connection = { type: "trusted" };
          }
        } else if (stream.list.take(event)) {
          this.#commit(stream.list.listing, object.metadata.resourceVersion, signal);
          stream.list = undefined;
          expectChanges();
        }
      }
    } catch (error) {
      // A stream that was cut is resumed like one that ended.
      if (!request.signal.aborted && !(stream.opened && error instanceof ConnectionError)) throw error;
    } finally {
      watchdog.stop();
      stream.list?.close();
      request.abort();
    }
  }

  /** Chooses what follows a stream that opened and then ended without an error. */
  #afterStream(state: Watching, { hasSpoken }: Stream): State {
    const streaks = this.#streaks;
    // A bookmark would report this progress, but a server without a watch cache sends none.
    if (streaks.emptyWatches === 0) this.#target.progress(this.#target.resourceVersion);
    const isSuspicious = this.#clock.now() - state.heardAt > suspiciousSilenceMs;
    if (isSuspicious && streaks.emptyWatches >= suspiciousEmptyWatches) {
      throw new Error("Every watch ends at once. Check that the proxies on the way pass on streams.");
    }
    const next: State = isSuspicious ? { type: "checking version" } : state;
    if (hasSpoken) return next;
    return { type: "waiting", delayMs: backoffMs(this.#clock, reopenBackoff, ++streaks.emptyWatches), next };
  }

  /** Asks discovery about the kind, since only discovery can tell a deleted CRD from a stray 404. */
  async #checkKind(signal: AbortSignal): Promise<State> {
    try {
      await this.#client.discovery.resolve(this.#target.selection.kind, { fresh: true, signal });
      this.#streaks.missingVerdicts = 0;
      return { type: "streaming list" };
    } catch (error) {
      if (!(error instanceof KindNotServedError)) throw error;
      const wasServed = this.#target.isSynced;
      this.#streaks.failures = 0;
      this.#target.health.missing(error, { wasServed });
      if (++this.#streaks.missingVerdicts >= verdictsBeforeEmptying && wasServed) this.#target.empty();
      const delayMs = backoffMs(this.#clock, missingPoll, 1);
      return { type: "waiting", delayMs, next: { type: "checking kind" } };
    }
  }
}

/** The state in which to try again after a step has failed. */
function afterFailure(state: State, error: Error): State {
  if (isMissing(error)) return { type: "checking kind" };
  const code = error instanceof ApiError ? error.code : undefined;
  // Throttling and expired credentials say nothing about the store's version. Any other refusal may.
  if (code !== undefined && code !== 429 && code !== 401) return { type: "streaming list" };
  // An outage may hide a restore. Any other error, such as an unreadable event, would recur from this version.
  if (code === undefined && state.type !== "checking kind") return { type: "streaming list" };
  return state.type === "paging list" ? { type: "streaming list" } : state;
}

function isMissing(error: Error): boolean {
  return error instanceof NotFoundError || error instanceof KindNotServedError;
}

/** What becomes of the connection when the watchdog ends a stream. */
function afterSilence(connection: Connection, { opened }: Stream): Connection {
  if (opened)
    return opened.pinged ? { type: "trusted" } : { type: "redialling", opensLeft: hastyOpens.count };
  const opensLeft = connection.type === "redialling" ? connection.opensLeft - 1 : 0;
  return opensLeft > 0 ? { type: "redialling", opensLeft } : { type: "quiet" };
}
