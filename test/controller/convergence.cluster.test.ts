import fc from "fast-check";
import { ApiError, ConflictError } from "keelson";
import { Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, namesOf, stage, valueOf } from "../support/stage.js";
import { useThing } from "./support.js";

const cluster = useCluster();
const Thing = useThing(cluster, "convergence");

/** For a longer search: CONVERGENCE_RUNS=100 CONVERGENCE_SEED=7 npx vitest run convergence */
const numRuns = Number(process.env.CONVERGENCE_RUNS ?? 5);
const seed = Number(process.env.CONVERGENCE_SEED ?? 1);

const wantedChildren = ({ metadata, spec }) =>
  Array.from({ length: spec.children }, (_, at) => `${metadata.name}-${at}`);

/** `outside` stands for something beyond the cluster, which only the finalizer cleans up. */
const operator = (outside) => ({
  for: Thing,
  async reconcile(thing, ctx) {
    outside.add(thing.metadata.uid);
    const value = thing.spec.value + (valueOf(await ctx.get(Secret, "input")) ?? "");
    for (const name of wantedChildren(thing)) await ctx.apply(Secret, child(name, value));
    if (!(await ctx.owned(Secret)).some(({ metadata }) => metadata.generateName))
      await ctx.create(Secret, { metadata: { generateName: "generated-" } });
    await ctx.prune();
    ctx.setStatus({ value });
  },
  finalizer: {
    name: "controller.test/outside",
    async cleanup(thing, ctx) {
      for (const { metadata } of await ctx.owned(Secret)) await ctx.delete(Secret, metadata);
      outside.delete(thing.metadata.uid);
    },
  },
});

const actions = {
  create: (s, { name, n }) => s.create(Thing, { metadata: { name }, spec: { value: `v${n}`, children: n } }),
  edit: (s, { name, n }) => s.edit(Thing, name, { spec: { value: `e${n}`, children: n } }),
  spoilStatus: (s, { name }) =>
    s.edit(Thing, name, { status: { value: "wrong" } }, { subresource: "status" }),
  // Without a version, the server lets a delete pass a finalizer that is added at the same moment.
  async delete(s, step) {
    const resourceVersion = (await s.get(Thing, step.name))?.metadata.resourceVersion;
    try {
      if (resourceVersion) await s.delete(Thing, step.name, { preconditions: { resourceVersion } });
    } catch (error) {
      if (!(error instanceof ConflictError)) throw error;
      await actions.delete(s, step);
    }
  },
  async recreate(s, step) {
    s.relay.heal();
    await actions.delete(s, step);
    await expect.poll(() => s.get(Thing, step.name)).toBeUndefined();
    await actions.create(s, step);
  },
  drift: (s, { name, n }) => s.setSecret(`${name}-${n % 2}`, "drift"),
  async deleteChild(s, { n }) {
    const names = await s.secrets();
    if (names.length > 0) await s.delete(Secret, names[(n * 2) % names.length]);
  },
  setInput: (s, { n }) =>
    s.client.apply(Secret, child("input", `i${n}`, s.ref("input")), { fieldManager: "other" }),
  deleteInput: (s) => s.delete(Secret, "input"),
  delayEvents: (s, { resource, n }) => s.relay.delayEvents({ resource }, 20 + n * 30),
  delayReplies: (s, { resource, n }) =>
    s.relay.delayReplies({ resource, verb: "write", times: 3 }, 20 + n * 10),
  loseReply: (s, { resource }) => s.relay.loseReplies({ resource, times: 1 }),
  fail: (s, { resource }) => s.relay.fail({ resource, verb: "write", times: 1 }),
  heal: (s) => s.relay.heal(),
  awaitRuns: (s) => s.idle(),
};

const step = fc.record({
  action: fc.constantFrom(...Object.keys(actions)),
  name: fc.constantFrom("a", "b"),
  resource: fc.constantFrom("things", "secrets"),
  n: fc.nat(3),
});
const steps = fc.array(step, { minLength: 8, maxLength: 12 });

async function perform(s, list) {
  for (const each of list) {
    try {
      await actions[each.action](s, each);
    } catch (error) {
      // The object may be absent, or there already.
      if (!(error instanceof ApiError)) throw error;
    }
  }
}

async function compare(s, outside) {
  const [things, secrets] = await Promise.all(
    [Thing, Secret].map((kind) => s.client.list(kind, { namespace: s.namespace })),
  );
  const input = valueOf(secrets.find(({ metadata }) => metadata.name === "input")) ?? "";
  const children = secrets.filter(({ metadata }) => metadata.name !== "input");
  const actual = {
    outside: [...outside].sort(),
    statuses: things.map(({ status }) => status),
    children: children
      .map((secret) => {
        const { generateName, name, ownerReferences } = secret.metadata;
        return `${ownerReferences[0].uid} ${generateName ?? name} ${valueOf(secret)}`;
      })
      .sort(),
    terminating: namesOf(things.filter(({ metadata }) => metadata.deletionTimestamp)),
  };
  const wanted = {
    outside: things.map(({ metadata }) => metadata.uid).sort(),
    statuses: things.map(({ metadata, spec }) => ({
      value: spec.value + input,
      observedGeneration: metadata.generation,
    })),
    children: things
      .flatMap((thing) => [
        `${thing.metadata.uid} generated- `,
        ...wantedChildren(thing).map((name) => `${thing.metadata.uid} ${name} ${thing.spec.value + input}`),
      ])
      .sort(),
    terminating: [],
  };
  return { actual, wanted };
}

test(
  "whatever others and the network do, the operator ends converged and quiet",
  { timeout: numRuns * 60_000 },
  async () => {
    const hidden = fc.constantFrom("things", "secrets");
    const property = fc.asyncProperty(
      steps,
      hidden,
      steps,
      steps,
      async (before, resource, unseen, after) => {
        const s = await stage(cluster);
        const outside = new Set();
        await Promise.all(["a", "b"].map((name) => actions.create(s, { name, n: 2 })));
        await s.start(operator(outside));
        await perform(s, before);
        await s.relay.forceRelist({ resource }, () => perform(s, unseen));
        await perform(s, after);
        s.relay.heal();

        // A cache can equal the server while its watch is still down, with the news of a loss yet to come.
        await expect.poll(() => s.relay.openWatches().length).toBe(2);
        await expect
          .poll(() =>
            s.manager.cache.sharedInformers.flatMap(({ tracker }) =>
              tracker.unmet({}).filter(({ effect }) => effect.type !== "unknown"),
            ),
          )
          .toEqual([]);
        await s.reset();
        const { actual, wanted } = await compare(s, outside);
        expect(actual).toEqual(wanted);
        s.manager.loops[0].wakeAll();
        await s.settle();
        expect([s.writes(), s.runs.length]).toEqual([[], wanted.statuses.length]);
        await s.close();
      },
    );
    await fc.assert(property, { numRuns, seed, endOnFailure: true });
  },
);
