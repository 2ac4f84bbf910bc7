// What the compiler allows on kinds in `edits`, and on those that are read on demand.
import { type Context, defineController } from "../../src/index.js";
import { ConfigMap, Deployment, Pod, Secret, Service } from "../../src/kinds/index.js";

declare function released(ctx: Context<typeof Service, typeof Pod, typeof ConfigMap>): void;
declare function readsEdited(
  ctx: Context<typeof Service, typeof Pod, typeof ConfigMap | typeof Deployment>,
): void;
declare function readsOnDemand(ctx: Context<typeof Service, typeof Pod, typeof Secret>): void;
declare function readsAll(
  ctx: Context<typeof Service, typeof Pod, typeof Secret | typeof ConfigMap | typeof Deployment>,
): void;

defineController({
  name: "both",
  for: Service,
  owns: [Pod],
  reads: [ConfigMap, { resource: Secret, onDemand: true, filter: ({ object }) => object.type === "Opaque" }],
  edits: [{ resource: Deployment, filter: ({ object }) => object.spec?.paused !== true }],
  async reconcile(_, ctx) {
    released(ctx);
    readsEdited(ctx);
    readsOnDemand(ctx);
    readsAll(ctx);

    (await ctx.get(Secret, "a"))?.data satisfies object | undefined;
    await ctx.serves(Secret);
    await ctx.list(ConfigMap);
    // @ts-expect-error It is read on demand.
    await ctx.list(Secret);
    // @ts-expect-error It is only read.
    await ctx.modify(Secret, "a", () => undefined);

    await ctx.list(Deployment);
    await ctx.patch(Deployment, "a", { merge: { status: { replicas: 1 } } }, { subresource: "status" });
    await ctx.modify(Deployment, "a", (each) => (each.metadata.labels = { a: "b" }));
    // @ts-expect-error There is no such field.
    await ctx.modify(Deployment, "a", (each) => (each.spek = {}));
    // @ts-expect-error Only the status can be named.
    await ctx.patch(Deployment, "a", { merge: {} }, { subresource: "scale" });
    const body = { metadata: { name: "a" } };
    // @ts-expect-error It is not owned.
    await ctx.apply(Deployment, body);
    // @ts-expect-error It is not owned.
    await ctx.create(Deployment, body);
    // @ts-expect-error It is not owned.
    await ctx.ensure(Deployment, "a", () => ({}));
    // @ts-expect-error It is not owned.
    await ctx.update(Deployment, body);
    // @ts-expect-error It is not owned.
    await ctx.delete(Deployment, "a");
    // @ts-expect-error It is not owned.
    await ctx.owned(Deployment);
  },
});

defineController({
  name: "flags",
  for: Service,
  reads: [
    { resource: Secret, onDemand: true, metadataOnly: true },
    { resource: ConfigMap, onDemand: false },
  ],
  edits: [{ resource: Deployment, metadataOnly: true }],
  async reconcile(_, ctx) {
    await ctx.list(ConfigMap);
    // @ts-expect-error Only metadata is held.
    (await ctx.get(Secret, "a"))?.data satisfies unknown;
    // @ts-expect-error Only metadata is held.
    await ctx.modify(Deployment, "a", (each) => (each.spec = undefined));
  },
});

defineController({
  name: "owned-too",
  for: Service,
  owns: [{ resource: Secret, labels: "app" }],
  reads: [{ resource: Secret, onDemand: true }],
  reconcile: (_, ctx) => ctx.list(Secret),
});

defineController({
  name: "misplaced",
  for: Service,
  // @ts-expect-error Only an entry in `reads` can be.
  owns: [{ resource: Secret, onDemand: true }],
  reconcile() {},
});
