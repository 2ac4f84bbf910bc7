/*
 * The record of the clusters in which an owner may have children. It is an annotation with their ids, which comes with a
 * finalizer of the same name and counts only beside it. This is a stored format: later versions must go on reading it.
 *
 * A tool that writes the owner whole, as `kubectl replace` does, drops the record, and the children would be orphaned. So
 * it is also kept in memory, and the clusters that it loses in that way are put back.
 */
import { UsageError } from "../../core/errors.js";
import { ownField } from "../../core/json.js";
import { hasFinalizer, type KubeObject } from "../../core/object.js";
import { addFinalizer } from "../reconcile/finalizers.js";
import type { Session } from "../reconcile/session.js";
import { clustersMark } from "./marks.js";

/** All of an object's annotations may have 256 KiB. */
const largestRecord = 64 * 1024;

export function clustersOf(owner: KubeObject, controller: string): string[] {
  const mark = clustersMark(controller);
  const text = hasFinalizer(owner, mark) && ownField(owner.metadata.annotations, mark);
  return text ? text.split(",").map((id) => id.replace(/%2C|%25/g, (code) => decodeURIComponent(code))) : [];
}

function format(ids: Iterable<string>): string {
  return [...ids]
    .map((id) => id.replace(/[,%]/g, (sign) => encodeURIComponent(sign)))
    .sort()
    .join(",");
}

/** Notes an owner's clusters, so that they can be put back if they are lost. Returns all that have been noted. */
export function rememberClusters({ state, owner, definition }: Session): ReadonlySet<string> {
  for (const id of definition.away.length > 0 ? clustersOf(owner, definition.name) : [])
    (state.clusters ??= new Set()).add(id);
  return state.clusters ?? new Set();
}

export class ClusterRecord {
  readonly mark: string;
  readonly #session: Session;
  /** The clusters that are to be added. Those that come up side by side share one write. */
  readonly #due = new Set<string>();

  constructor(session: Session) {
    this.#session = session;
    this.mark = clustersMark(session.definition.name);
  }

  get ids(): string[] {
    return clustersOf(this.#session.owner, this.#session.definition.name);
  }

  /** `mayEvict` is asked about the recorded clusters, one by one, for as long as the record is too large. */
  async add(ids: readonly string[], mayEvict: (id: string) => boolean): Promise<void> {
    const session = this.#session;
    const { owner, definition, state } = session;
    const recorded = this.ids;
    if (ids.every((id) => recorded.includes(id))) return;
    if (owner.metadata.deletionTimestamp && !hasFinalizer(owner, this.mark)) {
      throw new UsageError(
        `An owner that is being deleted cannot gain the finalizer that a first child in another cluster needs. ` +
          `Make it with { retain: true }, and delete it yourself.`,
      );
    }
    for (const id of ids) this.#due.add(id);
    await addFinalizer(session, this.mark, (current) => {
      const known = clustersOf(current, definition.name);
      if (ids.every((id) => known.includes(id))) return undefined;
      const all = new Set([...known, ...this.#due]);
      let size = Buffer.byteLength(format(all));
      for (const id of known) {
        if (size <= largestRecord || !mayEvict(id)) continue;
        all.delete(id);
        state.clusters?.delete(id);
        size -= Buffer.byteLength(format([id])) + 1;
      }
      if (size <= largestRecord) return { [this.mark]: format(all) };
      throw new UsageError(
        `The list of this object's clusters would pass ${largestRecord / 1024} KiB. Spread them over several owners.`,
      );
    });
    rememberClusters(session);
  }

  /** The finalizer goes with the last cluster. */
  async remove(ids: readonly string[]): Promise<void> {
    if (ids.length === 0) return;
    const session = this.#session;
    for (const id of ids) for (const set of [this.#due, session.state.clusters]) set?.delete(id);
    const removed = new Set(ids);
    const left = this.ids.filter((id) => !removed.has(id));
    const { resourceVersion, finalizers = [] } = session.owner.metadata;
    const metadata = {
      resourceVersion,
      annotations: { [this.mark]: format(left) || null },
      ...(left.length === 0 && { finalizers: finalizers.filter((name) => name !== this.mark) }),
    };
    await session.save({ verb: "patch", target: session.view.subject, patch: { merge: { metadata } } });
  }
}
