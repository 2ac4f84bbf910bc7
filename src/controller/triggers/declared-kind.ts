import type { InformerHandle } from "../../cache/handle.js";
import type { NamespaceGate } from "../../cache/namespaces.js";
import { ignore } from "../../core/async.js";
import type { Kind } from "../../core/kind.js";
import type { Declaration } from "../declaration.js";
import type { Host } from "../host.js";
import { controllingUid } from "../marks.js";
import { Dependents } from "./dependents.js";

/** Children by the UID of what controls them. */
export const ownerIndex = "keelson.dev/owner";

/** One entry of a running controller: its informer, and the keys that depend on its objects. */
export interface DeclaredKind {
  readonly declaration: Declaration;
  readonly kind: Kind;
  readonly informer: InformerHandle;
  readonly dependents: Dependents;
}

/** `subject` is the `for` entry, and is absent when that is the one being opened. */
export function openDeclared(host: Host, declaration: Declaration, subject?: DeclaredKind): DeclaredKind {
  const { kind, relation, indexes, informer: options } = declaration;
  const resyncMs = options.resyncMs ?? (relation === "for" ? host.resyncMs : undefined);
  // Shards do not narrow what an entry explicitly asks to read.
  const gate = !subject
    ? host.gate
    : options.namespace === undefined
      ? gateBeside(subject, host.gate)
      : undefined;
  const informer = host.cache.open(
    kind,
    { ...options, namespace: options.namespace ?? host.namespaces, resyncMs },
    gate,
  );
  try {
    if (relation === "owns") informer.addIndex(ownerIndex, ({ metadata }) => controllingUid(metadata));
    for (const [name, valuesOf] of Object.entries(indexes)) informer.addIndex(name, valuesOf);
  } catch (error) {
    void informer.close();
    throw error;
  }
  return { declaration, kind, informer, dependents: new Dependents(informer) };
}

/** Objects of a cluster-scoped kind are sharded by name, and may need any namespace. */
function gateBeside(
  { kind, informer }: DeclaredKind,
  gate: NamespaceGate | undefined,
): NamespaceGate | undefined {
  if (!gate || kind.scope) return kind.scope === "Cluster" ? undefined : gate;
  return {
    admits: (namespace) => !informer.isNamespaced || gate.admits(namespace),
    onChange(listener) {
      let isListening = true;
      informer.synced.then(() => isListening && listener(), ignore);
      const leave = gate.onChange(listener);
      return () => {
        isListening = false;
        leave();
      };
    },
  };
}
