import { ConflictError, InvalidError, NotFoundError } from "../../core/errors.js";
import { jsonEqual } from "../../core/json.js";
import { hasFinalizer, type KubeObject, type StringMap } from "../../core/object.js";
import type { Session } from "./session.js";

/** The last addition of each run. Children that are applied side by side ask for one finalizer, and share its write. */
const adding = new WeakMap<Session, Promise<void>>();

/**
 * Adds a finalizer to the object being reconciled. The write is conditional on the version, so it neither undoes
 * another party's entry nor lands on an object that is being deleted. `annotate` may give annotations to write too.
 */
export function addFinalizer(
  session: Session,
  name: string,
  annotate?: (owner: KubeObject) => StringMap | undefined,
): Promise<void> {
  const add = async () => {
    const { owner } = session;
    const [isHeld, annotations] = [hasFinalizer(owner, name), annotate?.(owner)];
    if (isHeld && !annotations) return;
    const { resourceVersion, finalizers = [] } = owner.metadata;
    const merge = {
      metadata: {
        resourceVersion,
        ...(!isHeld && { finalizers: [...finalizers, name] }),
        ...(annotations && { annotations }),
      },
    };
    await session.save({ verb: "patch", target: session.view.subject, patch: { merge } });
    if (!owner.metadata.deletionTimestamp) session.ownerConfirmed = Promise.resolve();
  };
  const added = (adding.get(session) ?? Promise.resolve()).then(add);
  adding.set(session, added);
  return added;
}

/**
 * Removes one finalizer, and only from this very object. Other parties are likely to be removing theirs at the
 * same moment, so the write tests the entry and not the version, and follows the entry if it has moved. `also` is
 * more for the same write to do.
 */
export async function removeFinalizer(
  session: Session,
  name: string,
  also: readonly { op: "remove"; path: string }[] = [],
): Promise<void> {
  const { view } = session;
  const { uid } = session.owner.metadata;
  for (let finalizers = session.owner.metadata.finalizers ?? []; finalizers.includes(name);) {
    const path = `/metadata/finalizers/${finalizers.indexOf(name)}`;
    const json = [
      { op: "test", path: "/metadata/uid", value: uid },
      { op: "test", path, value: name },
      { op: "remove", path },
      ...also,
    ] as const;
    try {
      await session.save({ verb: "patch", target: view.subject, patch: { json } });
      return;
    } catch (error) {
      if (error instanceof NotFoundError) return;
      if (!(error instanceof InvalidError || error instanceof ConflictError)) throw error;
      const live = await view.lookUp(view.subject, "metadata");
      if (live?.metadata.uid !== uid) return;
      if (jsonEqual(live.metadata.finalizers, finalizers)) throw error;
      finalizers = live.metadata.finalizers ?? [];
    }
  }
}
