/*
 * The one connection to a member cluster, which all controllers share, and the probe that says whether it works.
 *
 *   connecting ──► healthy ◄──► unreachable
 *        └───────────────────────────▲
 *
 * A cluster that drops packets looks like a slow one, and a request to it would hang until its timeout. So the probe
 * has a short deadline of its own, and its verdict aborts whatever is waiting for the cluster.
 */
import { Cache } from "../cache/cache.js";
import { Client, ConnectionError } from "../client/client.js";
import type { Config } from "../config/config.js";
import { ignore, LinkedAbort } from "../core/async.js";
import { type Backoff, backoffMs, pause } from "../core/clock.js";
import type { Env } from "../core/env.js";
import { ApiError, messageOf, toError } from "../core/errors.js";
import type { RequestInfo } from "../core/instruments.js";

export type Health = "connecting" | "healthy" | "unreachable";

export const probe = { everyMs: 10_000, timeoutMs: 5000, leastGapMs: 1000 };
const probePath = "/version";
const whileUnreachable: Backoff = { firstMs: 500, maxMs: probe.everyMs, jitter: 0.2 };
/** A healthy cluster must fail this many probes in a row, so that one lost packet aborts nothing. */
const failuresForOutage = 2;
/**
 * A request that has had no answer for this long no longer counts against a controller's workers. As many runs as there
 * are workers may wait like that, and further ones end and are run later. Until a cluster that drops packets is found
 * unreachable, each run that uses it can hold a worker for this long.
 */
export const slowMs = 500;

export class Link {
  readonly client: Client;
  readonly cache: Cache;
  health: Health = "connecting";
  /** When that health began, on the monotonic clock. */
  since: number;
  /** Present while the cluster is unreachable. */
  error: ConnectionError | undefined;
  readonly #id: string;
  readonly #env: Env;
  readonly #closed = new LinkedAbort();
  readonly #listeners = new Set<(news: "health" | "pace") => void>();
  #usable = new LinkedAbort(this.#closed.signal);
  #slowRequests = 0;
  /** Whether the last request was throttled or failed, in which case its call is sleeping before a retry. */
  #isRefusing = false;
  /** Ends the pause before the next probe. */
  #hurry: LinkedAbort | undefined;

  /** Given a client and a cache in place of a config, it stands for the home cluster, which is not probed. */
  constructor(id: string, env: Env, to: { config: Config } | { client: Client; cache: Cache }) {
    this.#id = id;
    this.#env = env;
    this.since = env.clock.now();
    if ("client" in to) {
      ({ client: this.client, cache: this.cache } = to);
      this.health = "healthy";
      return;
    }
    const { clock, logger } = env;
    this.client = new Client({
      config: to.config,
      member: id,
      clock,
      logger,
      instruments: { aroundRequest: this.#timed },
    });
    this.cache = new Cache(this.client);
    void this.#probeUntilClosed();
  }

  /** Aborts when the cluster becomes unreachable or the link is closed. After a recovery it is a new signal. */
  get usable(): AbortSignal {
    return this.#usable.signal;
  }

  /** Whether some request has been waiting for its answer for long, or for its next try. */
  get isSlow(): boolean {
    return this.#slowRequests > 0 || this.#isRefusing;
  }

  /** Calls back when the health changes, and when the cluster turns slow. The function returned ends that. */
  onNews(listener: (news: "health" | "pace") => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Probes soon, because something suggests that the health has changed. */
  doubt(): void {
    this.#hurry?.abort();
  }

  async close(reason: Error): Promise<void> {
    this.#closed.abort(reason);
    this.#listeners.clear();
    await this.cache.close();
    await this.client.close();
  }

  readonly #timed = async <T extends { readonly status: number }>(
    { watch, path }: RequestInfo,
    send: () => Promise<T>,
  ): Promise<T> => {
    if (watch) return send();
    let isSlow = false as boolean;
    const cancel = this.#env.clock.after(slowMs, () => {
      isSlow = true;
      if (this.#slowRequests++ === 0) this.#tell("pace");
      if (this.health === "healthy") this.doubt();
    });
    try {
      const reply = await send();
      if (!path.endsWith(probePath)) this.#noteRefusal(reply.status === 429 || reply.status >= 500);
      return reply;
    } catch (error) {
      if (this.health === "healthy") this.doubt();
      throw error;
    } finally {
      cancel();
      if (isSlow) this.#slowRequests--;
    }
  };

  #noteRefusal(isRefused: boolean): void {
    const isNews = isRefused && !this.#isRefusing;
    this.#isRefusing = isRefused;
    if (isNews) this.#tell("pace");
  }

  async #probeUntilClosed(): Promise<void> {
    const { clock } = this.#env;
    const { signal } = this.#closed;
    for (let failures = 0; !signal.aborted;) {
      const error = await this.#probe();
      if (this.#closed.signal.aborted) return;
      failures = error ? failures + 1 : 0;
      if (!error) this.#recover();
      else if (this.health !== "healthy" || failures >= failuresForOutage) this.#fail(error);

      const delayMs = error
        ? backoffMs(clock, whileUnreachable, failures)
        : probe.everyMs * (1 + clock.random() / 5);
      const hurry = (this.#hurry = new LinkedAbort(signal));
      await pause(clock, Math.min(delayMs, probe.leastGapMs), signal);
      if (delayMs > probe.leastGapMs) await pause(clock, delayMs - probe.leastGapMs, hurry.signal);
      hurry.release();
    }
  }

  /** Resolves to what is wrong, if anything. Every server has `/version`, and checks the credentials before it answers. */
  async #probe(): Promise<Error | undefined> {
    const deadline = new LinkedAbort(this.#closed.signal);
    const cancel = this.#env.clock.after(probe.timeoutMs, () =>
      deadline.abort(new Error(`It did not answer within ${probe.timeoutMs} ms.`)),
    );
    try {
      await this.client.request(probePath, { signal: deadline.signal });
      return undefined;
    } catch (error) {
      return error instanceof ApiError && [403, 404, 429].includes(error.code) ? undefined : toError(error);
    } finally {
      cancel();
      deadline.release();
    }
  }

  #fail(cause: Error): void {
    this.error = new ConnectionError(`The cluster ${this.#id} is unreachable. ${messageOf(cause)}`);
    if (this.health === "unreachable") return;
    this.#env.logger.warn({ err: cause }, `The cluster ${this.#id} is unreachable`);
    this.#usable.abort(this.error);
    this.#enter("unreachable");
  }

  #recover(): void {
    if (this.health === "healthy") return;
    if (this.health === "unreachable") {
      this.#env.logger.info(`The cluster ${this.#id} is reachable again`);
      this.error = undefined;
      this.#usable = new LinkedAbort(this.#closed.signal);
      // A watch that has been failing would otherwise sit out the rest of its backoff.
      for (const informer of this.cache.sharedInformers)
        if (informer.health.error) informer.catchUp(this.#env.clock.now(), this.usable).catch(ignore);
    }
    this.#enter("healthy");
  }

  #enter(health: Health): void {
    this.health = health;
    this.since = this.#env.clock.now();
    this.#tell("health");
  }

  #tell(news: "health" | "pace"): void {
    for (const listener of [...this.#listeners]) listener(news);
  }
}
