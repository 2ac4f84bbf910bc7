import {
  type Context,
  defineController,
  defineExternal,
  defineKind,
  defineResource,
  draft,
  generationChanged,
  labelsChanged,
  type ObjectOf,
} from "keelson";
import { ConfigMap, Deployment, Namespace, Pod, Secret, Service } from "keelson/kinds";
import { z } from "zod";

/** Compiles only if the value has this very type, so `any` and `never` do not pass. */
declare function exactly<Wanted>(): <Given>(
  value: Given,
  ...mismatch: (<T>() => T extends Given ? 1 : 2) extends <T>() => T extends Wanted ? 1 : 2 ? [] : [never]
) => void;

const WebApp = defineResource({
  group: "example.com",
  version: "v1",
  kind: "WebApp",
  plural: "webapps",
  spec: z.object({ image: z.string(), secret: z.string(), replicas: z.int().min(0).default(1) }),
  status: z.object({ readyReplicas: z.int().optional(), hosts: z.array(z.string()).optional() }),
});
type WebApp = ObjectOf<typeof WebApp>;
const twin = { group: "example.com", version: "v1", spec: z.object({ size: z.int() }) } as const;
const Left = defineResource({ ...twin, kind: "Left", plural: "lefts" });
const Right = defineResource({ ...twin, kind: "Right", plural: "rights" });

// These have no return types, so their literals widen to string.
function deploymentFor(app: WebApp, secret: ObjectOf<typeof Secret>) {
  const labels = { app: app.metadata.name };
  const container = {
    name: "app",
    image: app.spec.image,
    imagePullPolicy: "Always",
    ports: [{ containerPort: 80, protocol: "TCP" }],
    envFrom: [{ secretRef: { name: secret.metadata.name } }],
  };
  return {
    metadata: { name: app.metadata.name, namespace: app.metadata.namespace, labels: app.metadata.labels },
    spec: {
      replicas: app.spec.replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [container] } },
    },
  };
}
function serviceFor({ metadata: { name } }: WebApp) {
  return { apiVersion: "v1", kind: "Service", metadata: { name }, spec: { type: "ClusterIP" } };
}
function rolledOut({ status }: Deployment) {
  return status?.readyReplicas === status?.replicas;
}
function mark(ctx: Context<typeof WebApp, typeof Service>) {
  ctx.setStatus({ readyReplicas: 0 });
}
declare const dns: { remove(name: string, signal: AbortSignal): Promise<number> };

export const webapp = defineController({
  name: "webapp",
  for: WebApp,
  owns: [Deployment, Service],
  reads: [Secret],
  async reconcile(app, ctx) {
    exactly<number>()(app.spec.replicas);
    exactly<string>()(app.metadata.uid);
    const secret = await ctx.get(Secret, app.spec.secret);
    if (!secret) return ctx.setCondition("Ready", false, "SecretMissing");

    const deployment = await ctx.apply(Deployment, deploymentFor(app, secret));
    await ctx.apply(Service, serviceFor(app));
    await ctx.prune();
    ctx.setStatus({ readyReplicas: deployment.status?.readyReplicas ?? 0 });
    ctx.setCondition("Ready", rolledOut(deployment), "Rollout");
    mark(ctx);

    // What was read is readonly, and goes back into writes as it is.
    await ctx.update(Deployment, deployment);
    await ctx.update(WebApp, app);
    await ctx.create(Deployment, { metadata: { generateName: "copy-" }, spec: deployment.spec });
    await ctx.apply(Deployment, { metadata: { name: "copy" }, spec: deployment.spec });
    await ctx.patch(Deployment, deployment.metadata, { merge: { spec: deployment.spec } });
    await ctx.delete(Deployment, deployment.metadata);
    ctx.keep(Deployment, deployment.metadata);
    ctx.setStatus({ hosts: app.status?.hosts, readyReplicas: undefined });
    ctx.setStatus({ ...app.status });
    const copy = draft(app);
    copy.spec.replicas = 2;
    await ctx.update(WebApp, copy);
    await ctx.create(WebApp, { metadata: { name: "default-replicas" }, spec: { image: "", secret: "" } });
    // @ts-expect-error: cached objects are frozen
    app.spec.replicas = 2;

    // @ts-expect-error: not declared
    await ctx.get(ConfigMap, "a");
    // @ts-expect-error: not declared
    await ctx.list(ConfigMap);
    // @ts-expect-error: only read
    await ctx.apply(Secret, { metadata: { name: "a" } });
    // @ts-expect-error: only read
    await ctx.create(Secret, { metadata: { name: "a" } });
    // @ts-expect-error: only read
    await ctx.update(Secret, secret);
    // @ts-expect-error: only read
    await ctx.patch(Secret, "a", { merge: {} });
    // @ts-expect-error: only read
    await ctx.delete(Secret, "a");
    // @ts-expect-error: only read
    await ctx.owned(Secret);
    // @ts-expect-error: a misspelt field
    await ctx.apply(Deployment, { metadata: { name: "a" }, spec: { replica: 1 } });
    // @ts-expect-error: another kind's object
    await ctx.apply(Service, deployment);
    // @ts-expect-error: a misspelt field
    ctx.setStatus({ ready: 1 });
    // @ts-expect-error: the wrong type
    ctx.setStatus({ readyReplicas: "1" });
  },
  finalizer: {
    name: "example.com/dns",
    when: (app) => app.spec.replicas > 0,
    cleanup: (app, ctx) => dns.remove(app.metadata.name, ctx.signal),
  },
});

export const sameShape = defineController({
  name: "left",
  for: Left,
  async reconcile(_left, ctx) {
    // @ts-expect-error: it has the same shape, but is not declared
    await ctx.get(Right, "a");
    // @ts-expect-error: it has no status
    ctx.setStatus({ size: 1 });
  },
});

export const callbacks = defineController({
  name: "callbacks",
  for: { resource: WebApp, filter: [generationChanged, ({ object }) => object.spec.replicas > 0] },
  owns: [
    Service,
    {
      resource: Deployment,
      filter: ({ object, previous }) => object.status?.readyReplicas !== previous?.status?.readyReplicas,
    },
  ],
  reads: [
    {
      resource: Pod,
      indexes: { node: (pod) => pod.spec?.nodeName },
      transform(pod) {
        exactly<string | undefined>()(pod.spec?.nodeName);
        delete pod.status;
        return pod;
      },
    },
    { resource: Secret, filter: labelsChanged, metadataOnly: false },
  ],
  watches: [
    { resource: ConfigMap, map: ({ data }) => Object.keys(data ?? {}).map((name) => ({ name })), delayMs: 5 },
    { resource: Left, map: (left) => (left.spec.size > 0 ? left.metadata : undefined) },
  ],
  sources: [
    async function* (signal) {
      exactly<AbortSignal>()(signal);
      yield await Promise.resolve({ namespace: "a", name: "b" });
    },
  ],
  async reconcile(app, ctx) {
    exactly<string>()(app.spec.image);
    const [pod] = await ctx.list(Pod, { index: { name: "node", value: "a" } });
    exactly<string | undefined>()(pod?.spec?.nodeName);
    exactly<number | undefined>()((await ctx.get(Left, "a"))?.spec.size);
    exactly<string | undefined>()((await ctx.get(Secret, "a"))?.data?.key);
    exactly<number | undefined>()((await ctx.owned(Deployment))[0]?.spec?.replicas);
    // @ts-expect-error: only watched
    await ctx.delete(ConfigMap, "a");
    return 42;
  },
});

export const slim = defineController({
  name: "slim",
  for: { resource: Namespace, metadataOnly: true },
  owns: [{ resource: ConfigMap, metadataOnly: true }, Service],
  reads: [Pod, { resource: Secret, metadataOnly: true, filter: ({ object }) => object.metadata.name !== "" }],
  watches: [{ resource: Left, metadataOnly: true, map: ({ metadata }) => ({ name: metadata.name }) }],
  async reconcile(namespace, ctx) {
    exactly<string>()(namespace.metadata.name);
    exactly<string | undefined>()((await ctx.get(Pod, "a"))?.spec?.nodeName);
    exactly<string | undefined>()((await ctx.owned(Service))[0]?.spec?.clusterIP);
    const applied = await ctx.apply(ConfigMap, { metadata: { name: "a" }, data: { a: "b" } });
    return [
      // @ts-expect-error: only metadata
      namespace.status,
      // @ts-expect-error: only metadata
      applied.data,
      // @ts-expect-error: only metadata
      (await ctx.get(Secret, "a"))?.data,
      // @ts-expect-error: only metadata
      (await ctx.list(Left))[0]?.spec,
    ] as unknown[];
  },
});

export const slimCallbacks = defineController({
  name: "slim-callbacks",
  // @ts-expect-error: only metadata
  for: { resource: Left, metadataOnly: true, filter: ({ object }) => object.spec !== undefined },
  // @ts-expect-error: only metadata
  reads: [{ resource: Secret, metadataOnly: true, indexes: { type: (secret) => String(secret.type) } }],
  // @ts-expect-error: only metadata
  watches: [{ resource: Pod, metadataOnly: true, map: (pod) => ({ name: String(pod.spec) }) }],
  reconcile: () => "anything",
});

const Widget = defineKind({ apiVersion: "example.com/v1", kind: "Widget" });
const Gadget = defineKind({ apiVersion: "example.com/v1", kind: "Gadget" });
const Gizmo = defineKind<{ spec: { size: number }; status?: { phase: string } }>({
  apiVersion: "example.com/v1",
  kind: "Gizmo",
});

export const untyped = defineController({
  name: "untyped",
  for: Widget,
  owns: [Gadget],
  async reconcile(widget, ctx) {
    exactly<unknown>()(widget.spec);
    await ctx.apply(Gadget, { metadata: { name: widget.metadata.name }, spec: { any: ["thing"] } });
    await ctx.create(Gadget, { metadata: { generateName: "a-" }, spec: widget.spec });
    await ctx.patch(Widget, widget.metadata, { merge: { spec: { size: null } } });
    await ctx.update(Widget, widget);
    ctx.setStatus({ phase: "Ready", nested: { count: 1 } });
    // @ts-expect-error: not declared
    await ctx.get(Secret, "a");
  },
});

export const handTyped = defineController({
  name: "hand-typed",
  for: Gizmo,
  reads: [{ resource: Secret, metadataOnly: true }],
  async reconcile(gizmo, ctx) {
    exactly<number>()(gizmo.spec.size);
    exactly<number | undefined>()((await ctx.get(Gizmo, "a"))?.spec.size);
    ctx.setStatus({ phase: "Ready" });
  },
});

export const builtIn = defineController({
  name: "built-in",
  for: Pod,
  reconcile: (pod, ctx) => ctx.setStatus({ phase: "Running", podIPs: pod.status?.podIPs }),
});

const shared = [ConfigMap, Service];
export const fromVariable = defineController({
  name: "from-variable",
  for: Left,
  owns: shared,
  async reconcile(_left, ctx) {
    exactly<string | undefined>()((await ctx.get(ConfigMap, "a"))?.data?.key);
    // @ts-expect-error: not declared
    await ctx.get(Secret, "a");
  },
});

// @ts-expect-error: a misspelt option
defineController({ name: "a", for: Left, own: [Service], reconcile: () => undefined });
// @ts-expect-error: a misspelt option
defineController({ name: "a", for: { resource: Left, label: "a=b" }, reconcile: () => undefined });
defineController({
  name: "a",
  for: Left,
  // @ts-expect-error: a misspelt option
  reads: [{ resource: Pod, label: "a" }],
  reconcile: () => undefined,
});
// @ts-expect-error: it needs a map
defineController({ name: "a", for: Left, watches: [{ resource: Pod }], reconcile: () => undefined });
// @ts-expect-error: not a kind
defineController({ name: "a", for: Left, owns: ["Pod"], reconcile: () => undefined });

defineController({
  name: "requeues",
  for: Left,
  reconcile(_left, ctx) {
    [1000, 2000].forEach(ctx.requeueAfter);
    new Map([["backup", 1000]]).forEach(ctx.requeueAfter);
    ctx.requeueAfter(1000, { jitter: 0.2 });
    // @ts-expect-error: the fraction goes in an option
    ctx.requeueAfter(1000, 0.2);
  },
});

defineController({
  name: "lasting",
  for: WebApp,
  owns: [Secret, Deployment, { resource: Left, optional: true }],
  async reconcile(app, ctx) {
    exactly<ObjectOf<typeof Secret>>()(await ctx.ensure(Secret, "a", () => ({ stringData: { a: "b" } })));
    const secret = await ctx.ensure(Secret, "a", () => Promise.resolve({ metadata: { labels: { a: "b" } } }));
    await ctx.ensure(Deployment, "a", () => deploymentFor(app, secret), { retain: true });
    await ctx.apply(Deployment, deploymentFor(app, secret), { replace: { propagationPolicy: "Orphan" } });
    await ctx.delete(Deployment, "a", { propagationPolicy: "Foreground" });
    exactly<boolean>()(await ctx.serves(Left));
    // @ts-expect-error -- It is not declared.
    await ctx.serves(Right);
    // @ts-expect-error -- A value is text.
    await ctx.ensure(Secret, "a", () => ({ stringData: { a: 1 } }));
    // @ts-expect-error -- The spec is required.
    await ctx.ensure(Left, "a", () => ({}));
  },
});

const zone = defineExternal<WebApp>({
  name: "zone",
  create: (app, { token }) => app.spec.image + token,
  find: () => Promise.resolve(undefined),
  delete: (_, { id }) => id.length,
});
const anyOwners = defineExternal({ name: "any", create: (app) => app.spec.x, find: () => null, delete() {} });
defineController({
  name: "outside",
  for: WebApp,
  externals: [zone, anyOwners],
  async reconcile(_, ctx) {
    exactly<string>()(await ctx.external(zone, { key: "a", adopt: undefined }));
    exactly<string | undefined>()(await ctx.external(zone, { create: false }));
    ctx.keep(zone, "a");
  },
});
// @ts-expect-error -- Its functions expect a WebApp.
defineController({ name: "mismatch", for: Left, externals: [zone], reconcile() {} });

defineController({
  name: "hub",
  for: WebApp,
  owns: [Service],
  fleet: { owns: [Deployment], reads: [{ resource: Secret, metadataOnly: true }, Pod] },
  async reconcile(app, ctx) {
    for (const cluster of await ctx.clusters({ labels: { tier: "web" } })) {
      exactly<ObjectOf<typeof Deployment>>()(await cluster.apply(Deployment, { metadata: app.metadata }));
      exactly<ObjectOf<typeof Pod>[]>()(await cluster.list(Pod));
      // @ts-expect-error -- Only its metadata is cached.
      void (await cluster.get(Secret, "a"))?.data;
      // @ts-expect-error -- It is owned at home only.
      await cluster.get(Service, "a");
      // @ts-expect-error -- It is only read.
      await cluster.delete(Pod, "a");
    }
    // @ts-expect-error -- There may be no such cluster.
    void (await ctx.cluster("a")).name;
    // @ts-expect-error -- It is owned in the fleet only.
    await ctx.get(Deployment, "a");
  },
});
defineController({
  name: "everywhere",
  for: WebApp,
  runsIn: "fleet",
  home: { reads: [Secret] },
  async reconcile(_, ctx) {
    exactly<ObjectOf<typeof Secret> | undefined>()(await ctx.home.get(Secret, "a"));
    // @ts-expect-error -- It is not declared for home.
    await ctx.home.get(Pod, "a");
  },
});
defineController({
  name: "old-helper",
  for: WebApp,
  owns: [Service],
  fleet: { owns: [Deployment], reads: [Pod] },
  reconcile: (_, ctx) => mark(ctx),
});
