import { defineController, defineResource, Manager } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { startRelay } from "keelson/testing";
import { beforeAll, expect, onTestFinished } from "vitest";
import { z } from "zod";
import { deferred } from "../../src/core/async.js";
import { systemClock } from "../../src/core/clock.js";
import { installCrds } from "../../src/testing/control-plane/install-crds.js";
import { recordingLogger } from "../support/recording-logger.js";

/** A kind with a status. The garbage collector is not told of it, which would cost seconds. */
export function useThing(cluster, group) {
  const Thing = defineResource({
    group: `${group}.controller.test`,
    version: "v1",
    kind: "Thing",
    plural: "things",
    spec: z.object({
      value: z.string().refine((value) => value !== "forbidden"),
      children: z.int().default(0),
    }),
    status: z.object({
      value: z.string().optional(),
      other: z.string().optional(),
      count: z.int().optional(),
    }),
  });
  beforeAll(() => installCrds(cluster.client, [Thing]));
  return Thing;
}

/** Timers fire as usual, but little time seems to pass, so a busy machine changes no judgement of pace or age. */
export const crawlingClock = { ...systemClock, now: () => performance.now() / 1000 };

const gates = [];

/** Holds whatever calls `pass` until the test opens it, or its stage closes. */
export function gate() {
  const [reached, opened] = [deferred(), deferred()];
  gates.push(opened);
  return {
    reached: reached.promise,
    open: () => opened.resolve(),
    pass() {
      reached.resolve();
      return opened.promise;
    },
  };
}

export const child = (name, value = "", metadata = {}) => ({
  metadata: { name, ...metadata },
  data: { value: btoa(value) },
});
export const valueOf = (secret) => secret && atob(secret.data?.value ?? "");
export const namesOf = (objects) => objects.map(({ metadata }) => metadata.name);

function isIdle(manager) {
  return manager.loops.every(({ queue, woken, tenures }) => {
    const { fresh, background, running } = queue.stats;
    return tenures.size > 0 && fresh + background + running.size + woken.length + queue.failures.size === 0;
  });
}

async function isCurrent(client, { selection, namespace, store }) {
  const versions = (objects) =>
    objects
      .map(({ metadata }) => metadata.uid + metadata.resourceVersion)
      .sort()
      .join();
  const live = await client.list(selection.kind, { ...selection.request, metadataOnly: true, namespace });
  return versions(live) === versions(store.list());
}

/** A namespace, a relay and a log for one test. By default, ConfigMaps are reconciled and own Secrets. */
export async function stage(cluster) {
  const { client } = cluster;
  const [namespace, relay] = await Promise.all([cluster.namespace(), startRelay(cluster.config)]);
  const ref = (name) => (typeof name === "string" ? { namespace, name } : name);
  const managers = [];
  const close = async () => {
    for (const opened of gates.splice(0)) opened.resolve();
    relay.heal();
    await s.stop();
    await relay.stop();
  };
  onTestFinished(close);

  const s = {
    client,
    namespace,
    relay,
    ref,
    close,
    log: recordingLogger(),
    /** The name and causes of each call of a `reconcile`. */
    runs: [],
    get manager() {
      return managers.at(-1);
    },

    /** Takes controllers, or options for `defineController`. */
    async start(controllers, options = {}) {
      const manager = new Manager({ config: relay.config, namespace, logger: s.log, drainMs: 0, ...options });
      managers.push(manager);
      for (const each of [controllers].flat()) manager.add(each.definition ? each : recorded(each, s.runs));
      await manager.start();
      await expect.poll(() => manager.loops.every(({ tenures }) => tenures.size > 0)).toBe(true);
      // After a paged list the watch is a request of its own, which must not be counted among a test's.
      const isWatching = ({ health }) => health.state === "watching";
      await expect.poll(() => manager.cache.sharedInformers.every(isWatching)).toBe(true);
    },
    stop: () => Promise.all(managers.splice(0).map((manager) => manager.stop())),

    /** Until no run is under way or due, whether or not events are being held back. */
    idle: () => expect.poll(() => managers.every(isIdle)).toBe(true),
    /** Until every cache equals the server. Each event so far has then woken whatever it was going to. */
    caughtUp: () => expect.poll(areCurrent).toBe(true),
    /** Until both hold at once, after which only a timer or a new change can cause a run. */
    async settle() {
      const isSettled = async () => {
        const requests = relay.requests().length;
        if (!managers.every(isIdle) || !(await areCurrent())) return false;
        return managers.every(isIdle) && relay.requests().length === requests;
      };
      await expect.poll(isSettled).toBe(true);
    },
    /** Settles, and forgets the runs and requests so far. */
    async reset() {
      await s.settle();
      s.runs.length = 0;
      relay.clearRequests();
    },

    /** The operator's writes, Events aside, as in `patch things/a/status`. */
    writes: () =>
      relay
        .writes({ when: ({ resource }) => resource !== "events" })
        .map(
          ({ verb, resource, name, subresource }) =>
            `${verb} ${[resource, name, subresource].filter(Boolean).join("/")}`,
        ),
    ran: () => s.runs.map(({ name }) => name),

    // These go straight to the server, as another party's would.
    create: (kind, { metadata, ...rest }) =>
      client.create(kind, { ...rest, metadata: { namespace, ...metadata } }),
    parent: (name, data = {}, metadata = {}) =>
      s.create(ConfigMap, { metadata: { name, ...metadata }, data }),
    secret: (...parts) => s.create(Secret, child(...parts)),
    get: (kind, name) => client.get(kind, ref(name)),
    edit: (kind, name, merge, options) =>
      client.patch(kind, ref(name), { merge }, { fieldManager: "other", ...options }),
    delete: (kind, name, options) => client.delete(kind, ref(name), options),
    setSecret: (name, value) => s.edit(Secret, name, { data: { value: btoa(value) } }),
    value: async (name) => valueOf(await s.get(Secret, name)),
    secrets: async () => namesOf(await client.list(Secret, { namespace })),
    /** Changes an object in a way that means nothing, so that it is reconciled. */
    poke: (name, kind = ConfigMap) =>
      s.edit(kind, name, { metadata: { annotations: { poke: String(++pokes) } } }),
  };
  let pokes = 0;

  async function areCurrent() {
    const informers = managers.flatMap(({ cache }) => cache.sharedInformers);
    return (await Promise.all(informers.map((informer) => isCurrent(client, informer)))).every(Boolean);
  }
  return s;
}

function recorded({ reconcile = () => undefined, ...options }, runs) {
  return defineController({
    name: "test",
    for: ConfigMap,
    ...(!options.reads && !options.watches && { owns: [Secret] }),
    ...options,
    reconcile(object, ctx) {
      runs.push({ name: object.metadata.name, causes: ctx.causes });
      return reconcile(object, ctx);
    },
  });
}
