// What a storage provisioner would write about a claim. No PersistentVolume is made.
import type { Client } from "../../client/client.js";
import { pause, systemClock } from "../../core/clock.js";
import { ApiError } from "../../core/errors.js";
import type { ObjectOf } from "../../core/kind.js";
import { PersistentVolumeClaim } from "../../kinds/core.js";
import { StorageClass } from "../../kinds/storage.js";
import { type StoredPod, unlessOvertaken } from "../kubelet/pod-status.js";
import { type Busy, working } from "./busy.js";

type Claim = ObjectOf<typeof PersistentVolumeClaim>;

/** For claims that name no class. It is not the cluster's default, which would change other tests' claims. */
const fallbackClass = "keelson-sandbox";
const admissionLimitMs = 30_000;

/** Binds each claim, and gives it the capacity that it asks for. `admin` keeps the classes out of the journal. */
export async function provisionClaims(client: Client, admin: Client, namespace: string): Promise<Busy[]> {
  const claims = await client.list(PersistentVolumeClaim, { namespace });
  const due = claims.filter(
    ({ metadata, spec, status }) =>
      !metadata.deletionTimestamp &&
      (status?.phase !== "Bound" || status.capacity?.storage !== spec?.resources?.requests?.storage),
  );
  await Promise.all(due.map((claim) => provision(client, admin, claim).catch(unlessOvertaken)));
  return due.length > 0 ? [working("claims are being bound")] : [];
}

async function provision(
  client: Client,
  admin: Client,
  { metadata, spec = {}, status }: Claim,
): Promise<void> {
  const { uid, namespace, name } = metadata;
  const { storageClassName = fallbackClass, volumeName = `${namespace}-${name}` } = spec;
  const isNew = status?.phase !== "Bound";
  const mayGrow = isNew && storageClassName !== "" && (await ensureClass(admin, storageClassName));
  if (isNew) {
    const merge = { metadata: { uid }, spec: { storageClassName, volumeName } };
    await client.patch(PersistentVolumeClaim, metadata, { merge });
  }
  const capacity = { storage: spec.resources?.requests?.storage };
  const merge = {
    metadata: { uid },
    status: { phase: "Bound", accessModes: spec.accessModes, capacity },
  } as const;
  await client.patch(PersistentVolumeClaim, metadata, { merge }, { subresource: "status" });
  if (mayGrow) await untilGrowthIsAdmitted(admin, metadata);
}

/** Makes the class if there is none of that name. Resolves to whether it lets claims grow. */
async function ensureClass(admin: Client, name: string): Promise<boolean> {
  const existing = await admin.get(StorageClass, name);
  if (existing) return existing.allowVolumeExpansion ?? false;
  await admin
    .create(StorageClass, {
      metadata: { name },
      provisioner: "keelson.dev/sandbox",
      allowVolumeExpansion: true,
    })
    .catch(unlessOvertaken);
  return true;
}

/** The server's admission reads classes from a cache, so for a moment it refuses what a new class allows. */
async function untilGrowthIsAdmitted(admin: Client, ref: Claim["metadata"]): Promise<void> {
  const merge = { spec: { resources: { requests: { storage: "1Pi" } } } };
  const deadline = systemClock.now() + admissionLimitMs;
  for (;;) {
    try {
      await admin.patch(PersistentVolumeClaim, ref, { merge }, { dryRun: true });
      return;
    } catch (error) {
      if (!(error instanceof ApiError) || systemClock.now() > deadline) throw error;
      // Any other refusal, such as a quota's, comes from a later check.
      if (!error.message.includes("must support resize")) return;
    }
    await pause(systemClock, 10);
  }
}

/** Whether a deleted claim still has the finalizer that Kubernetes takes off once no Pod on a Node uses it. */
export function awaitsRelease({ metadata }: Claim, pods: readonly StoredPod[]): boolean {
  const isUser = ({ metadata: pod, spec }: StoredPod) =>
    spec?.nodeName &&
    spec.volumes?.some(({ name, persistentVolumeClaim, ephemeral }) =>
      ephemeral
        ? `${pod.name}-${name}` === metadata.name
        : persistentVolumeClaim?.claimName === metadata.name,
    );
  const isProtected = metadata.finalizers?.includes("kubernetes.io/pvc-protection") ?? false;
  return Boolean(metadata.deletionTimestamp) && isProtected && !pods.some(isUser);
}
