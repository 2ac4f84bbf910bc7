import { defineController, defineResource } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { beforeAll, expect, onTestFinished } from "vitest";
import { z } from "zod";
import { deferred } from "../../src/core/async.js";
import { systemClock } from "../../src/core/clock.js";
import { installCrds } from "../../src/testing/control-plane/install-crds.js";
import { operatorBusy } from "../../src/testing/sandbox/busy.js";
import { Operator } from "../../src/testing/sandbox/operator.js";
import { cachesBusy, findBusy } from "../../src/testing/sandbox/settle.js";
import { openSite } from "../../src/testing/sandbox/site.js";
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

/**
 * The parts of a sandbox, with the operator's start and stop in the test's hands. By default, ConfigMaps are
 * reconciled and own Secrets.
 */
export async function stage(cluster) {
  const site = await openSite(cluster);
  const { client, journal, namespace, relay } = site;
  const ref = (name) => (typeof name === "string" ? { namespace, name } : name);
  let operator;
  // The garbage collector is not waited for, as it is not told of our kinds.
  const scene = { client, journal, hasControllerManager: false, operator: () => operator };
  // Unlike a sandbox's `settle`, this never gives up on a key that fails or fights, which tests here bring about.
  const untilNone = (reasons) =>
    expect.poll(async () => (await reasons()).map(({ text }) => text)).toEqual([]);
  const close = async () => {
    for (const opened of gates.splice(0)) opened.resolve();
    relay.heal();
    await s.stop();
    await site.close();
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
      return operator.manager;
    },

    /** Takes controllers, or options for `defineController`. */
    async start(given, options = {}) {
      await s.stop();
      const controllers = [given].flat().map((each) => (each.definition ? each : recorded(each, s.runs)));
      operator = new Operator(site, { controllers, manager: options, logger: s.log });
      const { manager } = operator;
      operator.start();
      await manager.start();
      await expect.poll(() => manager.loops.every(({ tenures }) => tenures.size > 0)).toBe(true);
      // After a paged list the watch is a request of its own, which must not be counted among a test's.
      const isWatching = ({ health }) => health.state === "watching";
      await expect.poll(() => manager.cache.sharedInformers.every(isWatching)).toBe(true);
    },
    stop: async () => operator?.stop(),

    /** Until no run is under way or due, whether or not events are being held back. */
    idle: () => untilNone(() => operatorBusy(operator, journal)),
    /** Until every cache equals the server. Each event so far has then woken whatever it was going to. */
    caughtUp: () => untilNone(() => cachesBusy(s.manager.cache.sharedInformers, scene)),
    /** Until both hold at once, after which only a timer or a new change can cause a run. */
    settle: () => untilNone(() => findBusy(scene)),
    /** Settles, and forgets the runs and requests so far. */
    async reset() {
      await s.settle();
      s.runs.length = 0;
      relay.clearRequests();
    },

    /** The relay's record of writes, Events aside, as in `patch things/a/status`. Each retry counts. */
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
