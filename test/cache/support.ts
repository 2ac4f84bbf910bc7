import { Cache, Client } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { startRelay } from "keelson/testing";
import { expect, onTestFinished } from "vitest";
import { ManualClock } from "../support/manual-clock.js";
import { recordingLogger } from "../support/recording-logger.js";

/** A manual clock for code that also does real I/O. It has no jitter unless given some. */
export class WatchedClock extends ManualClock {
  #waits = new Set();
  #hurries;
  /** The delays that were cut short. */
  hurried = [];

  /** Delays that `hurries` accepts end by themselves after `realMs`, without moving the time. */
  constructor({ hurries = () => false, realMs = 10, random = () => 0 } = {}) {
    super(random);
    this.#hurries = hurries;
    this.realMs = realMs;
  }

  /** The delays that were asked for and have not ended. */
  get waits() {
    return [...this.#waits].map(({ ms }) => ms);
  }

  after(ms, callback) {
    if (this.#hurries(ms)) {
      this.hurried.push(ms);
      const timer = setTimeout(callback, this.realMs);
      return () => clearTimeout(timer);
    }
    const wait = { ms };
    this.#waits.add(wait);
    const cancel = super.after(ms, () => {
      this.#waits.delete(wait);
      callback();
    });
    return () => {
      this.#waits.delete(wait);
      cancel();
    };
  }

  /** Waits until exactly this delay has been asked for, and lets it pass. */
  async skip(ms) {
    await expect.poll(() => this.waits).toContain(ms);
    await this.advance(ms);
  }
}

/** Cuts every pause short and lets no deadline pass. Jitter tells them apart: deadlines are whole seconds. */
export function hurried(realMs = 10) {
  const hurries = (ms) => ms <= 2000 || (ms < 25_000 && ms % 1000 !== 0);
  return new WatchedClock({ hurries, realMs, random: () => 0.37 });
}

/**
 * A cache behind a relay, closed with the test. Whether a server can stream lists depends on its etcd, so the relay
 * refuses them, as a server without the feature does, unless the test asks for `streams`.
 */
export async function cacheBehindRelay(cluster, { http2 = true, clock, cacheOptions, derive, streams } = {}) {
  const relay = await startRelay(cluster.config, { http2 });
  if (!streams) relay.fail(streamedLists, 422);
  const log = recordingLogger();
  const root = new Client({ config: relay.config, logger: log, clock });
  const client = derive ? root.derive(derive) : root;
  const cache = new Cache(client, cacheOptions);
  onTestFinished(async () => {
    await cache.close();
    await client.close();
    await root.close();
    await relay.stop();
  });
  return { relay, log, client, cache, clock };
}

/** Writes to the ConfigMaps of one namespace. */
export function configMaps(client, namespace) {
  return {
    create: (name, labels, data) => client.create(ConfigMap, { metadata: { namespace, name, labels }, data }),
    patch: (name, merge) => client.patch(ConfigMap, { namespace, name }, { merge }),
    delete: (name) => client.delete(ConfigMap, { namespace, name }),
  };
}

/** What a subscriber hears, as in "add a". */
export function listen(informer) {
  const heard = [];
  informer.subscribe(({ type, object, reason }) => {
    heard.push([type, object.metadata.name, reason].filter(Boolean).join(" "));
  });
  return heard;
}

export const names = (objects) => objects.map(({ metadata }) => metadata.name).sort();

export const watches = { verb: "watch", when: ({ query }) => !query.sendInitialEvents };
export const streamedLists = { verb: "watch", when: ({ query }) => Boolean(query.sendInitialEvents) };
export const pagedLists = { verb: "list", when: ({ query }) => query.limit !== "1" };

/** A synced informer with an open watch, on a namespace that holds the ConfigMap "a". */
export async function watching(cluster, namespace, options = {}) {
  const rig = await cacheBehindRelay(cluster, options);
  const maps = configMaps(cluster.client, namespace);
  await maps.create("a");
  const informer = rig.cache.informer(ConfigMap, { namespace, ...options.informer });
  await informer.synced;
  await expect.poll(() => rig.cache.sharedInformers[0].health.state).toBe("watching");
  const heard = listen(informer);
  heard.length = 0;
  return { ...rig, namespace, maps, informer, heard };
}
