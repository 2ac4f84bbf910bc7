/*
 * Caches drop `managedFields`, and a process that starts needs them once for each child. Reading each child would
 * cost as many requests as the applies that it saves. So when many are asked for, the metadata of all that one watch
 * covers is listed once for every run, and each child is cut down to what this controller's apply holds of it.
 */
import type { SharedInformer } from "../../cache/shared-informer.js";
import { abortable, LinkedAbort } from "../../core/async.js";
import { controllerOf, type KubeObject } from "../../core/object.js";
import { settledEntry } from "../children/earlier-apply.js";
import { FieldSet } from "../children/field-set.js";
import { controllerFieldManager, controllerLabel, controllerLabelValue } from "../children/marks.js";
import { lateSyncMs } from "../loop/run.js";
import type { RunInCluster } from "../loop/run-in-cluster.js";
import type { ListedClaim } from "./view.js";

/**
 * A list is made only once one in this many of the watch's objects has been asked for. Until then children are read
 * one by one, so a few of them never cause a large list.
 */
const objectsPerRead = 50;
/** A list is dropped when it has given no answer for this long. */
const keptMs = 60_000;
const pageSize = 250;

/** A claim as it is kept. Children of one shape share `fields`, which is JSON with `ownerMark` for the owner's UID. */
type Kept = Omit<ListedClaim, "fields"> & { readonly fields: string };
const ownerMark = "\0";

/** The lists of one controller in one cluster. */
export class ClaimLists {
  readonly #lists = new WeakMap<SharedInformer, ClaimList>();

  /** Gives each child's claim at most once, as the run keeps a memo from then on. */
  async take(run: RunInCluster, member: SharedInformer, child: KubeObject): Promise<ListedClaim | undefined> {
    let list = this.#lists.get(member);
    if (!list || list.isDropped) this.#lists.set(member, (list = new ClaimList()));
    if (++list.asked * objectsPerRead >= member.store.size)
      await abortable(list.fill(run, member), run.signal);
    const kept = list.take(child.metadata.uid);
    if (!kept) return undefined;
    const fields: unknown = JSON.parse(kept.fields.replaceAll(ownerMark, ownerUidOf(child)));
    return { ...kept, fields: FieldSet.fromFieldsV1(fields) };
  }
}

class ClaimList {
  asked = 0;
  isDropped = false;
  /** By the child's UID. */
  readonly #claims = new Map<string, Kept>();
  #filled: Promise<unknown> | undefined;
  /** This only frees memory, so it is not on the injected clock, whose timers keep a process alive. */
  readonly #timer = setTimeout(() => {
    this.isDropped = true;
    this.#claims.clear();
  }, keptMs).unref();

  fill(run: RunInCluster, member: SharedInformer): Promise<unknown> {
    return (this.#filled ??= listInto(this.#claims, run, member).then(() => this.#timer.refresh()));
  }

  take(uid: string): Kept | undefined {
    const kept = this.#claims.get(uid);
    if (this.#claims.delete(uid)) this.#timer.refresh();
    return kept;
  }
}

/** It asks for no more than the watch does, so it needs no other right. A list that fails or is slow keeps what it has. */
async function listInto(claims: Map<string, Kept>, run: RunInCluster, member: SharedInformer): Promise<void> {
  const { controller, env } = run;
  const { kind, request } = member.selection;
  const prefix = `${controllerFieldManager(controller)}/`;
  const shapes = new Map<string, string>();
  const abort = new LinkedAbort(run.signal);
  const cancelDeadline = env.clock.after(lateSyncMs, () => abort.abort());
  try {
    const pages = member.client.pages(kind, {
      namespace: member.namespace,
      labels: [request.labels, `${controllerLabel}=${controllerLabelValue(controller)}`]
        .filter(Boolean)
        .join(),
      fields: request.fields,
      metadataOnly: true,
      limit: pageSize,
      signal: abort.signal,
    });
    for await (const { items } of pages) {
      for (const child of items as KubeObject[]) {
        const entry = settledEntry(child, kind.apiVersion, controller, (name) => name.startsWith(prefix));
        if (!entry?.manager || !entry.fieldsV1) continue;
        const shape = JSON.stringify(entry.fieldsV1).replaceAll(ownerUidOf(child), ownerMark);
        const fields = shapes.get(shape) ?? shape;
        shapes.set(fields, fields);
        const { uid, resourceVersion } = child.metadata;
        claims.set(uid, { resourceVersion, manager: entry.manager, fields });
      }
    }
  } catch (err) {
    run.log.debug({ err }, `Could not list who holds the fields of each ${kind.kind}, so each is read`);
  } finally {
    cancelDeadline();
    abort.release();
  }
}

function ownerUidOf({ metadata }: KubeObject): string {
  const uid = controllerOf(metadata)?.uid ?? "";
  // Anybody may write a reference, and only a real UID is sure to leave the JSON intact.
  return /^[\da-f-]{36}$/.test(uid) ? uid : ownerMark;
}
