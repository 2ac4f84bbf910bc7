// Every way by which a user's code can carry a Secret's value to a log, an Event or a condition.
import { inspect } from "node:util";
import { ConfigMap, Event, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { stage, valueOf } from "../support/stage.js";
import { useThing } from "./support.js";

const cluster = useCluster();
const Thing = useThing(cluster, "secret-paths");
const value = "hunter2&TOP";

/** All that a logger could print of its lines, if it printed every field of every error. */
const logged = (s) => inspect(s.log.lines, { depth: null, maxStringLength: null, maxArrayLength: null });
const parse = (secret) => JSON.parse(valueOf(secret));

test.for([
  ["filter", { filter: ({ object }) => parse(object) }],
  ["index", { indexes: { parsed: parse } }],
  ["map", { map: parse }],
  ["transform", { transform: parse }],
  [
    "transform",
    {
      transform(secret) {
        const text = valueOf(secret);
        delete secret.data.value;
        throw new Error(`Bad ${text}`);
      },
    },
  ],
])("a %s that throws for a Secret is logged without its value", async ([name, entry]) => {
  const s = await stage(cluster);
  await s.start({ watches: [{ resource: Secret, map: () => [], ...entry }] });
  await s.secret("key", value);
  await expect.poll(() => s.log.text("error")).toContain(name);
  expect(logged(s)).toContain("[redacted]");
  expect(logged(s)).not.toContain("hunter2");
});

test("so is a subscriber", async () => {
  const s = await stage(cluster);
  const { cache } = await s.started();
  cache.informer(Secret, { namespace: s.namespace }).subscribe(({ object }) => parse(object));
  await s.secret("key", value);
  await expect.poll(() => s.log.text("error")).toContain("A subscriber failed");
  expect(logged(s)).not.toContain("hunter2");
});

test.for([
  ["ctx.get", (ctx, ref) => ctx.get(Secret, ref)],
  ["ctx.client.get", (ctx, ref) => ctx.client.get(Secret, ref)],
  ["ctx.client.list", async (ctx, { namespace }) => (await ctx.client.list(Secret, { namespace }))[0]],
  [
    "ctx.client.watch",
    async (ctx, { namespace }) => {
      // With no version, a server on an old etcd answers 504 whenever its last write was to another kind.
      const events = ctx.client.watch(Secret, { namespace, resourceVersion: "0" });
      for await (const { object } of events) return object;
    },
  ],
  ["ctx.client.patch", (ctx, ref) => ctx.client.patch(Secret, ref, { merge: {} })],
])("a value from %s is masked in whatever the run says and throws", async ([, read]) => {
  const s = await stage(cluster);
  await s.secret("key", value);
  await s.start({
    for: Thing,
    reads: [Secret, ConfigMap],
    retry: { minMs: 600_000 },
    async reconcile(_, ctx) {
      const { log } = ctx;
      const text = `Refused ${valueOf(await read(ctx, s.ref("key")))}`;
      log.child({ text }).warn({ err: new Error(text), nested: [{ text }] }, text);
      ctx.event("Warning", "Refused", text);
      ctx.setCondition("Ready", false, "Refused", text);
      const member = Object.assign(new Error("No"), { config: { auth: text }, body: Buffer.from(text) });
      throw new AggregateError([member], "All failed", { cause: text });
    },
  });
  await s.create(Thing, { metadata: { name: "a" }, spec: { value: "1" } });
  await expect.poll(() => s.log.text("error")).toContain("All failed");
  const events = async () =>
    (await s.client.list(Event, { namespace: s.namespace })).map(({ message }) => message);
  await expect.poll(events).toContain("Refused [redacted]");
  expect((await s.get(Thing, "a")).status.conditions[0].message).toBe("Refused [redacted]");
  expect(logged(s)).not.toMatch(/hunter2|68 75 6e/);
  expect(s.log.lines.findLast(({ level }) => level === "error").err.errors[0].config).toEqual({
    auth: "Refused [redacted]",
  });
});

test("a condition's message is masked when it is given to setStatus", async () => {
  const s = await stage(cluster);
  await s.secret("key", value);
  await s.start({
    for: Thing,
    reads: [Secret],
    async reconcile(_, ctx) {
      const message = `No login with ${valueOf(await ctx.get(Secret, "key"))}`;
      const lastTransitionTime = "2026-01-01T00:00:00Z";
      ctx.setStatus({
        conditions: [{ type: "Ready", status: "False", reason: "No", message, lastTransitionTime }],
      });
    },
  });
  await s.create(Thing, { metadata: { name: "a" }, spec: { value: "a" } });
  await s.settle();
  expect((await s.get(Thing, "a")).status.conditions).toMatchObject([
    { message: "No login with [redacted]" },
  ]);
});
