import type { Client } from "../../client/client.js";
import { KindNotServedError } from "../../core/errors.js";
import { defineKind } from "../../core/kind.js";
import type { KubeObject, OwnerReference } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { type Busy, working } from "./busy.js";

const collectorFinalizers = ["foregroundDeletion", "orphan"];

/** Which of these objects the garbage collector has yet to deal with. */
export async function garbageBusy(client: Client, objects: readonly KubeObject[]): Promise<Busy[]> {
  const exists = new Map(objects.map(({ metadata }) => [metadata.uid, Promise.resolve(true)]));
  const ownerExists = (owner: OwnerReference, namespace: string | undefined) => {
    const answer = exists.get(owner.uid) ?? lookUp(client, owner, namespace);
    exists.set(owner.uid, answer);
    return answer;
  };
  const isDue = async ({ metadata }: KubeObject) => {
    const { deletionTimestamp, finalizers = [], ownerReferences = [], namespace } = metadata;
    if (deletionTimestamp) return finalizers.some((name) => collectorFinalizers.includes(name));
    const verdicts = await Promise.all(ownerReferences.map((owner) => ownerExists(owner, namespace)));
    return verdicts.includes(false);
  };
  const due = await Promise.all(objects.map(isDue));
  return objects
    .filter((_, at) => due[at])
    .map(({ kind, metadata }) => working(`${kind} ${keyOf(metadata)} waits for the garbage collector`));
}

/** The collector leaves alone an object whose owner it cannot look up, so such an owner counts as present. */
async function lookUp(
  client: Client,
  owner: OwnerReference,
  namespace: string | undefined,
): Promise<boolean> {
  try {
    const kind = defineKind({ apiVersion: owner.apiVersion, kind: owner.kind });
    const { scope } = await client.discovery.resolve(kind);
    if (scope === "Namespaced" && !namespace) return true;
    const ref = { name: owner.name, namespace: scope === "Namespaced" ? namespace : undefined };
    return (await client.get(kind, ref, { metadataOnly: true }))?.metadata.uid === owner.uid;
  } catch (error) {
    if (error instanceof KindNotServedError) return true;
    throw error;
  }
}
