// How a write, which a run describes as data, becomes a call of the client.
import type { Client } from "../../client/client.js";
import type { KubeObject } from "../../core/object.js";
import type { Operation, Save } from "./view.js";

/** Resolves to the stored object or, for a delete, to whether there was one. */
export function send(client: Client, operation: Operation): Promise<KubeObject | boolean> {
  if (operation.verb !== "delete") return save(client, operation);
  // Jobs and a few other kinds would orphan their own children by default.
  const { target, propagationPolicy = "Background", signal } = operation;
  const { uid, resourceVersion } = operation.preconditions;
  const preconditions = { ...(uid && { uid }), ...(resourceVersion && { resourceVersion }) };
  return client.delete(target.entry.kind, target.ref, { preconditions, propagationPolicy, signal });
}

export function save(client: Client, operation: Save, { dryRun = false } = {}): Promise<KubeObject> {
  const { target, signal } = operation;
  const { kind } = target.entry;
  switch (operation.verb) {
    case "create":
    case "update":
      return client[operation.verb](kind, operation.body, { dryRun, signal });
    case "apply":
      return client.apply(kind, operation.body, {
        fieldManager: operation.fieldManager,
        force: true,
        dryRun,
        signal,
      });
    case "patch": {
      const { patch, subresource, fieldValidation } = operation;
      return client.patch(kind, target.ref, patch, { subresource, fieldValidation, dryRun, signal });
    }
  }
}
