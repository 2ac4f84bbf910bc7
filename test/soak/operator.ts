import { defineController, defineExternal, defineResource } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { z } from "zod";

export const Widget = defineResource({
  group: "soak.example.com",
  version: "v1",
  kind: "Widget",
  plural: "widgets",
  spec: z.object({ value: z.string(), parts: z.int(), source: z.string() }),
  status: z.object({ key: z.string(), things: z.array(z.string()) }),
});

export const finalizerName = "soak.example.com/cleanup";

/** This annotation on a key says when its run began to look for one. */
export const lookedAt = "soak.example.com/looked-at";

export function partsOf({ metadata, spec }, source) {
  return Array.from({ length: spec.parts }, (_, at) => ({
    metadata: { name: `${metadata.name}-part-${at}` },
    data: { value: spec.value, source: source?.data.value ?? "missing" },
  }));
}

/** Each Widget has one outside thing, and one more for each part. */
export const thingKeysOf = ({ spec }) => ["", ...Array.from({ length: spec.parts }, (_, at) => `part-${at}`)];

export const leaseMs = 10_000;
export const lagMs = 1000;
export const createTimeoutMs = 700;

/** The machine's monotonic clock, on which all of the campaign's processes agree. */
export const machineMs = () => Number(process.hrtime.bigint() / 1_000_000n);

/** Calls the campaign's outside service. A replica's last argument is its address there. */
async function call(verb, fields, signal) {
  const query = new URLSearchParams({ ...fields, sentAt: machineMs() });
  const reply = await fetch(`${process.argv.at(-1)}/${verb}?${query}`, { method: "POST", signal });
  return (await reply.json()).id;
}

const thing = defineExternal({
  name: "thing",
  lagMs,
  create({ metadata: { name, uid } }, { key, token, signal }) {
    const impatient = AbortSignal.any([signal, AbortSignal.timeout(createTimeoutMs)]);
    return call("create", { name, uid, key, token }, impatient);
  },
  find: (_, { token, signal }) => call("find", { token }, signal),
  delete: (_, { id, signal }) => call("delete", { id }, signal),
});

async function thingsFor(widget, ctx) {
  const keys = thingKeysOf(widget);
  // All are made before any is read, so that the service's delays in showing them overlap.
  const ids = [];
  for (const key of keys) ids.push(await ctx.external(thing, { key }));
  for (const [at, key] of keys.entries()) {
    const id = ids[at];
    if (!(await call("get", { id }, ctx.signal))) ids[at] = await ctx.external(thing, { key, vanished: id });
  }
  return ids;
}

/** It never removes a second key, so a stale read or an overlap between replicas leaves lasting evidence. */
export const widgets = defineController({
  name: "widgets",
  for: Widget,
  owns: [ConfigMap, Secret],
  externals: [thing],
  async reconcile(widget, ctx) {
    const source = await ctx.get(ConfigMap, widget.spec.source);
    for (const part of partsOf(widget, source)) await ctx.apply(ConfigMap, part);
    const things = await thingsFor(widget, ctx);
    await ctx.prune();
    const annotations = { [lookedAt]: String(machineMs()) };
    const [listed] = await ctx.owned(Secret);
    const metadata = { generateName: `${widget.metadata.name}-key-`, annotations };
    const key = listed ?? (await ctx.create(Secret, { metadata }));
    ctx.setStatus({ key: key.metadata.name, things });
  },
  finalizer: { name: finalizerName, cleanup: () => undefined },
});
