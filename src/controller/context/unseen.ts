import { isGoneAfter } from "../../cache/writes/own-write.js";
import type { KubeObject } from "../../core/object.js";
import type { Trigger } from "../loop/trigger.js";
import type { DeclaredKind } from "../triggers/declared-kind.js";

/**
 * A run can know of an object before the cache does, from a reply or a read that went to the server. If that
 * object goes while the watch is down, the new list equals the old and no event ever says so. This stands in for it.
 */
export function wakeIfNeverCached(
  { informer, declaration: { relation } }: DeclaredKind,
  object: KubeObject,
  wake: (trigger: Trigger) => void,
): void {
  const { namespace, name, uid } = object.metadata;
  const member = informer.memberFor(namespace);
  const isCached = () => member?.store.get(object.metadata)?.metadata.uid === uid;
  if (!member || isCached() || isGoneAfter({ verb: "patch" }, object)) return;
  const { selection } = informer;
  if (!selection.matches(object) || (selection.isPartial && selection.request.fields)) return;

  const { tracker } = member;
  const own = tracker.unmet({ namespace, name });
  const lagging = own.length > 0 ? own : tracker.unmet({ namespace });
  void Promise.all(lagging.map((expectation) => tracker.whenMet(expectation))).then(() => {
    if (!isCached()) wake({ type: "change", relation, event: { type: "delete", object } });
  });
}
