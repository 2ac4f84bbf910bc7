import { type ConditionChange, conditionChange, withCondition } from "../../core/conditions.js";
import { conflict, UsageError } from "../../core/errors.js";
import { isRecord, jsonEqual, type JsonObject, mergePatchBetween } from "../../core/json.js";
import { groupOf, type Kind } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import type { Session } from "./session.js";

/** Collects what a run says about its object's status, and writes it once. */
export class StatusWriter {
  readonly #session: Session;
  /** The generation that the run was given. */
  readonly #generation: number | undefined;
  readonly #conditions = new Map<string, ConditionChange>();
  #fields: JsonObject | undefined;

  constructor(session: Session) {
    this.#session = session;
    this.#generation = session.owner.metadata.generation;
  }

  setFields(fields: unknown): void {
    this.#session.assertOpen();
    if (!isRecord(fields)) throw new UsageError("setStatus takes an object of status fields.");
    // Through JSON, so that it compares with what the server holds. An undefined field stays, as a removal.
    const asJson = JSON.parse(JSON.stringify(fields)) as JsonObject;
    this.#fields = {
      ...this.#fields,
      ...Object.fromEntries(Object.keys(fields).map((key) => [key, asJson[key]])),
    };
  }

  setCondition(...condition: Parameters<typeof conditionChange>): void {
    this.#session.assertOpen();
    const change = conditionChange(...condition);
    this.#conditions.set(change.type, change);
  }

  /** `isObserved` says that the run has dealt with its generation, for better or worse. */
  async write({ isObserved }: { isObserved: boolean }): Promise<void> {
    const session = this.#session;
    const { run, state, ownerTarget: target } = session;
    const { kind } = target.entry;
    const wasSet = this.#fields !== undefined || this.#conditions.size > 0;
    if (!wasSet && !(isObserved && kind.schema?.hasStatus)) return;
    if (!(await this.#hasStatus(kind))) {
      if (wasSet) session.warnOnce(`${kind.kind} has no status subresource, so its status is not written`);
      return;
    }

    const { resourceVersion } = session.owner.metadata;
    const existing = await this.#existingStatus();
    const patch = mergePatchBetween(existing, this.#desired(kind, existing, isObserved));
    // The server drops some values, such as a zero count, and they would differ again in every run.
    const isRepeat = jsonEqual(state.lastStatus, { patch, stored: existing });
    if (!patch || isRepeat) {
      session.skipped("patch", target, "status");
      return;
    }
    // Only the version can guard this write: a custom resource's status ignores a wrong UID.
    const merge = { metadata: { resourceVersion }, status: patch };
    const request = run.quietClient.patch(
      kind,
      target.ref,
      { merge },
      // Another party's schema may have no place for observedGeneration.
      { subresource: "status", fieldValidation: kind.schema ? "Strict" : "Warn" },
    );
    const reply = await session.send(target, request);
    const stored = statusOf(reply);
    const remainder = mergePatchBetween(stored, this.#desired(kind, stored, isObserved));
    state.lastStatus = remainder && { patch: remainder, stored };
  }

  async #hasStatus(kind: Kind): Promise<boolean> {
    if (kind.schema?.hasStatus === false) return false;
    const { client, signal } = this.#session.run;
    return (await client.discovery.resolve(kind, { signal })).subresources.includes("status");
  }

  async #existingStatus(): Promise<JsonObject> {
    const { owner, ownerTarget: target, run } = this.#session;
    if (!target.entry.informer.selection.isPartial) return statusOf(owner);
    const fetch = async () => {
      const live = await run.client.get(target.entry.kind, target.ref);
      if (live?.metadata.resourceVersion === owner.metadata.resourceVersion) return statusOf(live);
      throw conflict(`${target.id} changed during the run`);
    };
    return this.#session.send(target, fetch());
  }

  #desired(kind: Kind, existing: JsonObject, isObserved: boolean): JsonObject {
    const status = { ...existing, ...this.#fields };
    const stamp = { generation: this.#generation, now: this.#session.run.client.clock.date() };
    for (const change of this.#conditions.values())
      status.conditions = withCondition(status.conditions, change, stamp);
    // Where a run only adds a condition to another controller's object, that one speaks for the generation.
    const speaksForObject = kind.schema !== undefined || (this.#fields !== undefined && !isBuiltIn(kind));
    if (isObserved && speaksForObject && this.#generation !== undefined)
      status.observedGeneration = this.#generation;
    return status;
  }
}

function statusOf(object: KubeObject): JsonObject {
  return "status" in object && isRecord(object.status) ? object.status : {};
}

function isBuiltIn(kind: Kind): boolean {
  const group = groupOf(kind);
  return !group.includes(".") || group.endsWith(".k8s.io");
}
