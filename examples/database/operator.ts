// An operator for a replicated database. It expects an image with a `dbctl` command, which stands for whatever your
// database has: `dbctl primary` prints the primary's Pod, `dbctl promote` makes its own Pod the primary, and
// `dbctl backup HOST URL` copies the data.
import { randomBytes } from "node:crypto";
import {
  type Context,
  defineController,
  defineKind,
  defineResource,
  ForbiddenError,
  mergePodTemplate,
  type ObjectOf,
  quantity,
  readiness,
  TerminalError,
} from "keelson";
import { Job, PersistentVolumeClaim, Pod, Secret, Service, StatefulSet } from "keelson/kinds";
import { PartialPodTemplateSpec, Quantity, ResourceRequirements } from "keelson/zod";
import { z } from "zod";

const onlyGrows = { "x-kubernetes-validations": [{ rule: "self >= oldSelf", message: "can only grow" }] };

export const Database = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Database",
  plural: "databases",
  spec: z.object({
    image: z.string(),
    replicas: z.int().min(1).max(9).default(2).meta(onlyGrows),
    storage: Quantity,
    resources: ResourceRequirements.optional(),
    template: PartialPodTemplateSpec.optional(),
    backup: z.object({ to: z.string(), everyHours: z.int().min(1).default(24) }).optional(),
    keepData: z.boolean().default(true),
  }),
  status: z.object({ lastBackup: z.string().optional() }),
  startsInProgress: true,
});
type Database = ObjectOf<typeof Database>;

const PodMonitor = defineKind<{ spec: object }>({
  apiVersion: "monitoring.coreos.com/v1",
  kind: "PodMonitor",
  plural: "podmonitors",
  scope: "Namespaced",
});

export const database = defineController({
  name: "database",
  for: Database,
  owns: [Secret, Service, PersistentVolumeClaim, StatefulSet, Job, { resource: PodMonitor, optional: true }],
  reads: [{ resource: Pod, labels: "example.com/database" }],
  permissions: [
    { resource: Pod, verbs: ["delete"] },
    { resource: Pod, subresource: "exec", verbs: ["get", "create"] },
  ],
  pausable: true,
  plannable: true,
  async reconcile(db, ctx) {
    const { name } = db.metadata;
    const password = () => ({ stringData: { PASSWORD: randomBytes(24).toString("base64url") } });
    await ctx.ensure(Secret, name, password, { retain: true });
    await ctx.apply(Service, { metadata: { name }, spec: { clusterIP: "None", selector: labelsOf(db) } });
    const claims = await applyClaims(db, ctx);
    // A new size changes the claim template, which is immutable. The new set adopts the running Pods.
    const set = await ctx.apply(StatefulSet, setFor(db), { replace: { propagationPolicy: "Orphan" } });
    if (await ctx.serves(PodMonitor)) {
      const spec = { selector: { matchLabels: labelsOf(db) }, podMetricsEndpoints: [{ port: "metrics" }] };
      await ctx.apply(PodMonitor, { metadata: { name }, spec });
    }
    await ctx.prune();

    const { state, reason, message } = readiness(set, ...claims);
    ctx.setCondition("Ready", state === "Ready", reason, message);
    await backUp(db, ctx, readiness(set).state === "Ready");
    await upgradeOnePod(db, ctx, set);
  },
  finalizer: {
    name: "example.com/data",
    // The data is always retained, and deleted only here. So keepData counts as it stands at the very end, and not
    // even a foreground deletion takes the data before its last backup.
    async cleanup(db, ctx) {
      if (!db.spec.keepData && !(await hasLastBackup(db, ctx))) return ctx.requeueAfter(hourMs);
      await ctx.delete(StatefulSet, db.metadata.name);
      // Pods have no owner while their set is being replaced, so they are deleted by label.
      const pods = await ctx.list(Pod, { labels: labelsOf(db) });
      for (const { metadata } of pods) await ctx.client.delete(Pod, metadata);
      if (pods.length > 0) return ctx.requeueAfter(hourMs);
      for (const kind of db.spec.keepData ? [] : [PersistentVolumeClaim, Secret])
        for (const { metadata } of await ctx.owned(kind)) await ctx.delete(kind, metadata);
    },
  },
});

const hourMs = 3_600_000;
const backupsKept = 3;

/** Makes the claims before the StatefulSet does, under the names that it looks for, so that they are our children. */
async function applyClaims(db: Database, ctx: Context<typeof Database, typeof PersistentVolumeClaim>) {
  const claims = [];
  for (let ordinal = 0; ordinal < db.spec.replicas; ordinal++) {
    const name = `data-${db.metadata.name}-${ordinal}`;
    const claim = await ctx.get(PersistentVolumeClaim, name);
    const size = claim?.spec?.resources?.requests?.storage ?? db.spec.storage;
    if (quantity(db.spec.storage).compare(size) < 0)
      throw new TerminalError(`A volume cannot shrink. Set spec.storage to ${size} or more.`);
    // Only a bound claim can grow.
    const spec = claimSpec(claim?.status?.phase === "Bound" ? db.spec.storage : size);
    claims.push(await ctx.apply(PersistentVolumeClaim, { metadata: { name }, spec }, { retain: true }));
  }
  return claims;
}

/**
 * Replaces one outdated Pod, and the primary last, after a switchover. Each step follows from the Pods and from what
 * the database says, and nothing is remembered, so a run after a crash goes on wherever the last one stopped.
 */
async function upgradeOnePod(
  db: Database,
  ctx: Context<typeof Database, never, typeof Pod>,
  set: ObjectOf<typeof StatefulSet>,
) {
  if (set.status?.observedGeneration !== set.metadata.generation) return;
  const pods = await ctx.list(Pod, { labels: labelsOf(db) });
  const revisionOf = ({ metadata }: Pod) => metadata.labels?.["controller-revision-hash"];
  const outdated = pods.filter((pod) => revisionOf(pod) !== set.status?.updateRevision);
  const [first] = outdated;
  if (!first || pods.length < db.spec.replicas || pods.some((pod) => pod.metadata.deletionTimestamp)) return;

  const remove = ({ metadata }: ObjectOf<typeof Pod>) =>
    ctx.client.delete(Pod, metadata, { preconditions: { uid: metadata.uid } });
  const dbctl = async ({ metadata }: ObjectOf<typeof Pod>, verb: string) => {
    const { stdout, exitCode } = await ctx.client.exec(metadata, ["dbctl", verb], { container: "database" });
    if (exitCode !== 0) throw new Error(`dbctl ${verb} in ${metadata.name} ended with code ${exitCode}`);
    return stdout.trim();
  };
  // An outdated Pod that is down serves nobody, and the new template may be what mends it.
  const down = pods.filter((pod) => readiness(pod).state !== "Ready");
  const broken = down.find((pod) => outdated.includes(pod));
  if (down.length > 0) return broken && remove(broken);

  const primary = await dbctl(first, "primary");
  const standby = outdated.find(({ metadata }) => metadata.name !== primary);
  const successor = pods.find((pod) => !outdated.includes(pod));
  if (!standby && successor) await dbctl(successor, "promote");
  return remove(standby ?? first);
}

/** Each period has one Job, named after it, so no crash or second replica can make two. */
async function backUp(db: Database, ctx: Context<typeof Database, typeof Job>, isUp: boolean) {
  const { backup } = db.spec;
  if (!backup) return;
  const [now, periodMs] = [ctx.now().getTime(), backup.everyHours * hourMs];
  const hour = new Date(now - (now % periodMs)).toISOString().slice(0, 13).replace(/\D/g, "");
  if (isUp) await ctx.ensure(Job, `${db.metadata.name}-${hour}`, () => backupFor(db, backup.to));
  ctx.requeueAfter(periodMs - (now % periodMs));

  const jobs = await ctx.owned(Job);
  const done = jobs.findLast((job) => readiness(job).state === "Ready");
  if (done) ctx.setStatus({ lastBackup: done.metadata.name });
  for (const { metadata } of jobs.slice(0, -backupsKept)) await ctx.delete(Job, metadata);
}

/** If the Job fails, delete it to try again, or set keepData to keep the volumes instead. */
async function hasLastBackup(db: Database, ctx: Context<typeof Database, typeof Job>) {
  const { backup } = db.spec;
  if (!backup) return true;
  try {
    const job = await ctx.ensure(Job, `${db.metadata.name}-last`, () => backupFor(db, backup.to));
    const { state, reason, message } = readiness(job);
    ctx.setCondition("BackedUp", state === "Ready", reason, message);
    return state === "Ready";
  } catch (error) {
    // A namespace that is being deleted takes no Job, and takes the volumes anyway.
    if (error instanceof ForbiddenError && error.isNamespaceTerminating) return true;
    throw error;
  }
}

function labelsOf({ metadata }: Database) {
  return { "example.com/database": metadata.name };
}

function claimSpec(storage: string) {
  return { accessModes: ["ReadWriteOnce"], resources: { requests: { storage } } };
}

function containerFor({ metadata, spec }: Database) {
  return { name: "database", image: spec.image, envFrom: [{ secretRef: { name: metadata.name } }] };
}

function setFor(db: Database): StatefulSet {
  const { metadata, spec } = db;
  const container = {
    ...containerFor(db),
    resources: spec.resources,
    ports: [{ name: "metrics", containerPort: 9100 }],
    volumeMounts: [{ name: "data", mountPath: "/data" }],
    readinessProbe: { exec: { command: ["dbctl", "primary"] } },
  };
  const template = mergePodTemplate({ spec: { containers: [container] } }, spec.template);
  return {
    metadata: { name: metadata.name },
    spec: {
      replicas: spec.replicas,
      serviceName: metadata.name,
      podManagementPolicy: "Parallel",
      updateStrategy: { type: "OnDelete" },
      selector: { matchLabels: labelsOf(db) },
      // The selector's labels go on last, so that no user's template can displace them.
      template: mergePodTemplate(template, { metadata: { labels: labelsOf(db) } }),
      volumeClaimTemplates: [{ metadata: { name: "data" }, spec: claimSpec(spec.storage) }],
    },
  };
}

function backupFor(db: Database, to: string) {
  const container = { ...containerFor(db), command: ["dbctl", "backup", db.metadata.name, to] };
  return {
    spec: { backoffLimit: 2, template: { spec: { restartPolicy: "Never", containers: [container] } } },
  };
}
