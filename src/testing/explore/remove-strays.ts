import type { Client } from "../../client/client.js";
import { pause, systemClock } from "../../core/clock.js";
import { describeKind, type Kind } from "../../core/kind.js";
import { keyOf, type Ref } from "../../core/object.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { isCrd, unlessUnserved } from "../sandbox/settle.js";

const limitMs = 120_000;

/** The next run must not find what this one made outside its namespace. A Namespace would take seconds to go. */
export async function removeStrays(
  { cluster: { client }, journal, namespace }: Sandbox,
  beganAt: number,
): Promise<void> {
  for (const { kind, ref, mayBeNew } of journal.strays.values()) {
    if (!mayBeNew || kind.kind === "Namespace") continue;
    const find = () => client.get(kind, ref, { metadataOnly: true }).catch(unlessUnserved(undefined));
    const object = await find();
    // A creation time has whole seconds.
    if (!object || Date.parse(object.metadata.creationTimestamp ?? "") <= beganAt - 1000) continue;

    // No operator is left to take finalizers off. A CRD's own is the server's, and waits for its objects.
    if (isCrd(kind)) for (const each of journal.kinds.values()) await releaseAll(client, each, namespace);
    else await release(client, kind, ref);
    await client.delete(kind, ref, { propagationPolicy: "Background" });
    const deadline = systemClock.now() + limitMs;
    while ((await find())?.metadata.uid === object.metadata.uid) {
      if (systemClock.now() > deadline) {
        throw new Error(
          `explore: ${describeKind(kind)} ${keyOf(ref)} does not go, so no other run can make it.`,
        );
      }
      await pause(systemClock, 25);
    }
  }
}

async function releaseAll(client: Client, kind: Kind, namespace: string): Promise<void> {
  const objects = await client.list(kind, { namespace, metadataOnly: true }).catch(unlessUnserved([]));
  for (const { metadata } of objects) if (metadata.finalizers) await release(client, kind, metadata);
}

async function release(client: Client, kind: Kind, ref: Ref): Promise<void> {
  await client
    .patch(kind, ref, { merge: { metadata: { finalizers: null } } })
    .catch(unlessUnserved(undefined));
}
