import type { Client } from "../../client/client.js";
import { pause, systemClock } from "../../core/clock.js";
import { ApiError } from "../../core/errors.js";
import { describeKind, type Kind } from "../../core/kind.js";
import type { ObjectMeta } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { isCrd } from "../control-plane/crd-sources.js";
import { unlessUnserved } from "../sandbox/settle.js";
import type { ClusterSite } from "../sandbox/site.js";

const limitMs = 120_000;

/**
 * The next run must not find what this one made outside its namespace, nor what is inside if that is in its sight.
 * Namespaces stay, as they would take seconds to go.
 */
export async function removeLeftovers(
  { cluster: { client }, journal, namespace }: ClusterSite,
  { beganAt, isInSight }: { beganAt: number; isInSight: boolean },
): Promise<void> {
  const strays = [...journal.strays.values()].filter(
    ({ kind, mayBeNew }) => mayBeNew && kind.kind !== "Namespace",
  );
  // A CRD waits for its objects, which may have finalizers.
  if (isInSight || strays.some(({ kind }) => isCrd(kind))) {
    for (const kind of journal.kinds.values()) {
      const objects = await client.list(kind, { namespace, metadataOnly: true }).catch(unlessUnserved([]));
      await Promise.all(objects.map(({ metadata }) => remove(client, kind, metadata)));
    }
  }
  // The newest first, so that objects go before their CRD.
  for (const { kind, ref } of strays.reverse()) {
    const object = await client.get(kind, ref, { metadataOnly: true }).catch(unlessUnserved(undefined));
    // A creation time has whole seconds.
    const isNew = object && Date.parse(object.metadata.creationTimestamp ?? "") > beganAt - 1000;
    if (isNew) await remove(client, kind, object.metadata);
  }
}

async function remove(client: Client, kind: Kind, metadata: ObjectMeta & { name: string }): Promise<void> {
  const ref = { namespace: metadata.namespace, name: metadata.name };
  const deadline = systemClock.now() + limitMs;
  let present: ObjectMeta | undefined = metadata;
  for (;;) {
    try {
      // No operator is left to take finalizers off. A CRD's is the server's own.
      if (present.finalizers && !isCrd(kind)) {
        await client.patch(kind, ref, { merge: { metadata: { finalizers: null } } });
      }
      if (!present.deletionTimestamp) await client.delete(kind, ref, { propagationPolicy: "Background" });
    } catch (error) {
      // For a moment the server goes on calling the webhooks of a sandbox that has stopped.
      if (!(error instanceof ApiError && error.message.includes("failed calling webhook"))) {
        unlessUnserved(undefined)(error);
      }
    }
    present = (await client.get(kind, ref, { metadataOnly: true }).catch(unlessUnserved(undefined)))
      ?.metadata;
    if (!present || present.uid !== metadata.uid) return;
    if (systemClock.now() > deadline) {
      throw new Error(
        `explore: ${describeKind(kind)} ${keyOf(ref)} does not go, and the next run would meet it.`,
      );
    }
    await pause(systemClock, 25);
  }
}
