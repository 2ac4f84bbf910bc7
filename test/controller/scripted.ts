// A controller's loop and life cycle with no cluster: a view that answers from a map, and a clock that a test moves.
import { AsyncLocalStorage } from "node:async_hooks";
import { defineController, defineResource } from "keelson";
import { onTestFinished } from "vitest";
import { z } from "zod";
import { Loop } from "../../src/controller/loop/loop.js";
import { Reconciler } from "../../src/controller/reconcile/reconciler.js";
import { targetIn } from "../../src/controller/view/view.js";
import { triggerOf } from "../../src/controller/wake/trigger.js";
import { conflict } from "../../src/core/errors.js";
import { instrumentList } from "../../src/core/instrument-list.js";
import { Tenures } from "../../src/core/tenure.js";
import { ManualClock } from "../support/manual-clock.js";
import { recordingLogger } from "../support/recording-logger.js";

export const Thing = defineResource({
  group: "scripted.test",
  version: "v1",
  kind: "Thing",
  plural: "things",
  spec: z.object({}),
  status: z.object({ id: z.string().optional() }),
});

export const thing = (name, metadata = {}) => ({
  apiVersion: Thing.apiVersion,
  kind: "Thing",
  metadata: { name, uid: `uid-${name}`, resourceVersion: "1", generation: 1, ...metadata },
  spec: {},
});

/** A loop over the objects in a map, which holds no tenure until `gain` is called. */
export function scriptedLoop(objects, options) {
  const [clock, logger, events, tenures] = [new ManualClock(() => 0.5), recordingLogger(), [], new Tenures()];
  const caughtUp = [];
  let listedSince = -Infinity;
  const member = {
    isSynced: true,
    store: { list: () => [...objects.values()] },
    isCurrent: (since) => listedSince >= since,
    catchUp: async (since) => void caughtUp.push((listedSince = since)),
  };
  const subject = {
    available: Promise.resolve(),
    isAvailable: true,
    members: [member],
    memberFor: () => member,
  };
  const wiring = {
    env: { clock, logger, instruments: instrumentList() },
    cluster: { client: { derive: () => ({}) }, events: (event) => events.push(event) },
    tenures,
    currentRun: new AsyncLocalStorage(),
    controllersOwing: () => [],
    workers: 2,
  };
  const loop = new Loop(wiring, {
    name: "test",
    kind: Thing,
    subject,
    informers: () => [subject],
    ...options,
  });
  loop.start();
  onTestFinished(() => {
    loop.abort(new Error("The test is over."));
    void loop.drain();
    wiring.currentRun.disable();
  });
  /** Lets the time pass, and the runs that fall due in it end. */
  const pass = async (ms = 0) => {
    // The queue starts a run one turn after its timer, so time moves in steps and each step gets its turns.
    for (const end = clock.now() + ms; ;) {
      for (let turn = 0; turn < 6; turn++) await clock.advance(0);
      if (clock.now() >= end) return;
      await clock.advance(Math.min(end, clock.nextTimerAt) - clock.now());
    }
  };
  return {
    loop,
    clock,
    logger,
    events,
    caughtUp,
    pass,
    async gain(covers = () => true, shard) {
      const [draining, lost] = [new AbortController(), new AbortController()];
      const tenure = {
        since: clock.now(),
        draining: draining.signal,
        lost: lost.signal,
        covers,
        shard,
        assertHeld() {},
      };
      const served = tenures.serve(tenure);
      await pass();
      return { served, handOver: () => draining.abort(), lose: () => (draining.abort(), lost.abort()) };
    },
  };
}

/** Runs a controller over one object, named "a". `steps` has its writes and the calls of its code, in order. */
export async function scriptedController(object, { reconcile, finalizer, ...options } = {}) {
  const [objects, steps] = [new Map([["a", object]]), []];
  const noting = (step, work) => (given, ctx) => (steps.push(step), work?.(given, ctx));
  const { definition } = defineController({
    name: "test",
    for: Thing,
    ...options,
    reconcile: noting("reconcile", reconcile),
    ...(finalizer && {
      finalizer: { name: "a.test/b", ...finalizer, cleanup: noting("cleanup", finalizer.cleanup) },
    }),
  });
  const log = recordingLogger();
  const reconciler = new Reconciler(
    definition,
    {
      open: (run) => scriptedView(run, objects, steps),
      forget() {},
    },
    log,
  );
  const rig = scriptedLoop(objects, {
    ...options,
    plan: (run) => reconciler.plan(run),
    forget: (key) => reconciler.forget(key),
  });
  const tenure = await rig.gain();
  return {
    ...rig,
    tenure,
    /** What the controller logs outside any run. */
    log,
    steps,
    reconciler,
    object: () => objects.get("a"),
    writes: () => steps.filter((step) => step === "status").length,
    conditions: () =>
      objects.get("a").status?.conditions?.map(({ type, message }) => `${type}: ${message}`) ?? [],
    /** Changes the object's metadata as another party would, and lets its run end. */
    async edit(metadata, relation = "for") {
      const previous = objects.get("a");
      objects.set("a", nextVersion({ ...previous, metadata: { ...previous.metadata, ...metadata } }));
      const event = { type: "update", object: objects.get("a"), previous };
      rig.loop.wake("a", triggerOf(relation, event));
      await rig.pass();
    },
  };
}

function nextVersion({ metadata, ...rest }) {
  return {
    ...rest,
    metadata: { ...metadata, resourceVersion: String(Number(metadata.resourceVersion) + 1) },
  };
}

/** It knows just the three writes that the life cycle makes. */
function scriptedView(run, objects, steps) {
  const subject = targetIn({ kind: Thing, relation: "for", isPartial: false }, run.ref);
  const stored = () => objects.get(run.key);
  return {
    subject,
    ownedKinds: [],
    allOwnedKinds: async () => [],
    getSubject: async () => stored(),
    lookUp: async () => stored(),
    asCached: (_target, object) => object,
    validate: async () => undefined,
    servesStatus: async () => true,
    outdated: (_target, message) => conflict(message),
    skip() {},
    dependOn() {},
    succeeded() {},
    async write({ patch: { merge, json }, subresource }) {
      const object = structuredClone(stored());
      if (merge && merge.metadata.resourceVersion !== object.metadata.resourceVersion)
        throw conflict("Outdated");
      if (subresource) {
        steps.push("status");
        const fields = Object.entries({ ...object.status, ...merge.status });
        object.status = Object.fromEntries(fields.filter(([, value]) => value !== null));
      } else if (merge) {
        steps.push(`add ${merge.metadata.finalizers.at(-1)}`);
        object.metadata.finalizers = merge.metadata.finalizers;
      } else {
        steps.push(`remove ${json[1].value}`);
        object.metadata.finalizers = object.metadata.finalizers.filter((name) => name !== json[1].value);
      }
      objects.set(run.key, nextVersion(object));
      return { object: stored(), whole: stored() };
    },
  };
}
