// Deleting one thing outside the cluster, for a prune and for its owner's deletion alike.
import { jsonEqual } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";
import { withoutRecords } from "../children/marks.js";
import type { Run } from "../loop/run.js";
import type { Session } from "../reconcile/session.js";
import type { Service } from "./service.js";

/** How many things with one token a run deletes. More than one exists only after a create outlasted the lag. */
const mostDuplicates = 10;

/**
 * Ends a run that would delete on the word of an outdated owner. Storing an id, or removing a finalizer, goes on top of
 * others' changes, so the guard on a later write says nothing about the version from which the run chose.
 */
export function assertOwnerAsShown({ owner, shown, view }: Session): void {
  const essenceOf = ({ metadata: { labels, annotations = {} }, ...rest }: KubeObject) => [
    { ...rest, status: null },
    labels,
    withoutRecords(annotations),
  ];
  if (owner !== shown && !jsonEqual(essenceOf(owner), essenceOf(shown)))
    throw view.outdated(view.subject, `${view.subject.id} changed during the run`);
}

/**
 * Takes a deletion as far as it can go now. Resolves to `undefined` once the service is known to have nothing with the
 * token, and otherwise to the error that waits for the next step.
 */
export async function deleteThing(run: Run, service: Service): Promise<Error | undefined> {
  const { thing, known, label, isPastLag } = service;
  // An id that was accepted while nothing had it may be somebody else's by now.
  known.verified = undefined;
  let id = thing.id ?? known.id;
  // A service that does not show a thing yet would answer its deletion as if it were gone already.
  if (known.since !== undefined && (id === undefined || !isPastLag)) {
    const found = await service.find();
    if (found === undefined && !isPastLag) return service.waitForLag();
    id ??= found;
  }
  if (id !== undefined && !(await service.verify(id))) {
    run.event("Warning", "ExternalNotOurs", `"${id}" is not this object's ${label}, so it is not deleted`);
    // The record may have been edited, and the real thing still has the token.
    const found = thing.adopted ? undefined : await service.find();
    id = found !== undefined && found !== id && (await service.verify(found)) ? found : undefined;
  }

  for (const deleted = new Set<string>(); id !== undefined;) {
    if (deleted.has(id) || deleted.size === mostDuplicates) return service.waitForAbsence();
    await service.delete(id);
    deleted.add(id);
    id = thing.adopted ? undefined : await service.find();
    if (id !== undefined && !(await service.verify(id))) return undefined;
  }
  return undefined;
}

/** Tells people about a thing that stays behind, as nothing in the cluster may name it afterwards. */
export function noteRetained(run: Run, { thing, label }: Pick<Service, "thing" | "label">): void {
  const note =
    thing.id === undefined
      ? `${label} may have been made, with the token ${thing.token}, and is left in place`
      : `${label} "${thing.id}" is left in place`;
  run.log.info(note);
  run.event("Normal", "ExternalRetained", note);
}
