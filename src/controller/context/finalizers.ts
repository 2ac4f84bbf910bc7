import { ConflictError, InvalidError, NotFoundError } from "../../core/errors.js";
import { jsonEqual } from "../../core/json.js";
import { hasFinalizer } from "../../core/object.js";
import type { Session } from "./session.js";

/** Children that are applied side by side all ask for the same finalizer, and share one write. */
const adding = new WeakMap<Session, Promise<void>>();

/** Conditional on the version, so it neither undoes another's entry nor lands on an object being deleted. */
export function addFinalizer(session: Session, name: string): Promise<void> {
  const add = async () => {
    const { owner, ownerTarget: target, run } = session;
    if (hasFinalizer(owner, name)) return;
    const { resourceVersion, finalizers = [] } = owner.metadata;
    const merge = { metadata: { resourceVersion, finalizers: [...finalizers, name] } };
    session.received(
      target,
      await session.send(target, run.quietClient.patch(target.entry.kind, target.ref, { merge })),
      owner,
    );
    session.ownerConfirmed = Promise.resolve();
  };
  const added = (adding.get(session) ?? Promise.resolve()).then(add);
  adding.set(session, added);
  return added;
}

/** Removes only our entry, and only from this very object. Others may be editing the list meanwhile. */
export async function removeFinalizer(session: Session, name: string): Promise<void> {
  const { ownerTarget: target, run } = session;
  const { kind } = target.entry;
  const { uid } = session.owner.metadata;
  for (let finalizers = session.owner.metadata.finalizers ?? []; finalizers.includes(name);) {
    const path = `/metadata/finalizers/${finalizers.indexOf(name)}`;
    const json = [
      { op: "test", path: "/metadata/uid", value: uid },
      { op: "test", path, value: name },
      { op: "remove", path },
    ] as const;
    try {
      session.received(target, await run.client.patch(kind, target.ref, { json }), session.owner);
      return;
    } catch (error) {
      if (error instanceof NotFoundError) return;
      if (!(error instanceof InvalidError || error instanceof ConflictError)) throw error;
      const live = await run.client.get(kind, target.ref, { metadataOnly: true });
      if (live?.metadata.uid !== uid) return;
      if (jsonEqual(live.metadata.finalizers, finalizers)) throw error;
      finalizers = live.metadata.finalizers ?? [];
    }
  }
}
