import { settlesWithin } from "../../core/async.js";
import { conflict, ConflictError, NotFoundError, UsageError } from "../../core/errors.js";
import { describeKind, groupKindOf, type Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import type { WriteVerb } from "../../core/writes.js";
import type { Definition } from "../definition.js";
import type { Run } from "../loop/run.js";
import { idOf } from "../loop/trigger.js";
import type { DeclaredKind } from "../triggers/declared-kind.js";
import type { KindAccess } from "../triggers/kind-access.js";
import { askedRef } from "./arguments.js";
import type { KeyState } from "./key-state.js";
import { PendingWrites } from "./pending-writes.js";
import { wakeIfNeverCached } from "./unseen.js";

/** One object, and the entry whose informer holds it. */
export interface Target {
  readonly entry: DeclaredKind;
  readonly ref: Ref;
  /** Unique among all kinds. */
  readonly id: string;
}

interface ControllerParts {
  readonly definition: Definition;
  readonly kinds: KindAccess;
  /** Those given already. */
  readonly warnings: Set<string>;
}

/** How long a read waits for an informer that was added a moment ago. */
const lateSyncMs = 10_000;

/** The state of one reconcile, which the parts of its context share. */
export class Session {
  readonly definition: Definition;
  readonly kinds: KindAccess;
  readonly state: KeyState;
  readonly run: Run;
  readonly ownerTarget: Target;
  /** The object being reconciled, as of this run's last write to it. */
  owner: KubeObject;
  isCleanup = false;
  /** Whether this run has applied or created a child that no owner reference covers. */
  hasMadeRemoteChild = false;
  /** Whether the server itself has shown, during this run, that the owner is there and not being deleted. */
  ownerConfirmed: Promise<void> | undefined;
  /** The children that `prune` must spare. */
  readonly kept = new Set<string>();
  readonly writes = new PendingWrites();
  /** The version in which the run has seen each object. A miss is a sight too. */
  readonly #seen = new Map<string, string | undefined>();
  readonly #listedKinds = new Set<string>();
  /** Unconditional writes under way that count on being the run's first sight of their object. */
  readonly #firstSights = new Map<string, Target>();
  /** The 404s for objects that were there when the run looked. */
  readonly #vanishings = new Set<Error>();
  readonly #warnings: Set<string>;
  #hasEnded = false;

  constructor(controller: ControllerParts, state: KeyState, run: Run, owner: KubeObject) {
    this.definition = controller.definition;
    this.kinds = controller.kinds;
    this.#warnings = controller.warnings;
    this.ownerTarget = targetIn(this.kinds.subject, run.ref);
    this.state = state;
    this.run = run;
    this.owner = owner;
    this.see(this.ownerTarget, owner);
    wakeIfNeverCached(this.kinds.subject, owner, run.wake);
  }

  isOwner({ id }: Target): boolean {
    return id === this.ownerTarget.id;
  }

  /** For a mistake in the controller, which every run would repeat. */
  warnOnce(message: string): void {
    if (!this.#warnings.has(message)) this.run.log.warn(message);
    this.#warnings.add(message);
  }

  assertOpen(): void {
    this.run.signal.throwIfAborted();
    if (this.#hasEnded)
      throw new UsageError("This run has ended. Await every ctx call before reconcile returns.");
  }

  end(): void {
    this.#hasEnded = true;
  }

  /** Runs one of the context's writes, so that `prune` and the end of the run know of it. */
  write<T>(work: () => Promise<T>): Promise<T> {
    return this.writes.add(async () => {
      this.assertOpen();
      return work();
    });
  }

  /** Sends a write. If the answer proves the cache wrong, the next read of that object goes to the server. */
  async send<T>(target: Target, request: Promise<T>): Promise<T> {
    try {
      return await request;
    } catch (error) {
      const { entry, ref } = target;
      const hasVanished = error instanceof NotFoundError && this.#mayHaveFound(target);
      if (hasVanished) this.#vanishings.add(error);
      if (hasVanished || error instanceof ConflictError)
        entry.informer.memberFor(ref.namespace)?.tracker.doubt(ref);
      throw error;
    }
  }

  /** An object that has vanished is as routine as one that has changed: both end in a quiet rerun. */
  failureFor(error: Error): Error {
    return this.#vanishings.has(error) ? conflict(error.message) : error;
  }

  #mayHaveFound(target: Target): boolean {
    if (this.isOwner(target) || this.seenVersion(target) !== undefined) return true;
    return !this.#seen.has(target.id) && this.#listedKinds.has(groupKindOf(target.entry.kind));
  }

  /**
   * The client for a write. Its echo is dropped only if it can hide nothing from this run: an unconditional
   * write that changes nothing returns somebody else's version, which the run may not have acted on.
   */
  clientFor(target: Target, { isConditional }: { isConditional: boolean }) {
    const isFirstSight = !this.#seen.has(target.id) && !this.#listedKinds.has(groupKindOf(target.entry.kind));
    if (!isConditional && isFirstSight) this.#firstSights.set(target.id, target);
    return isConditional || isFirstSight ? this.run.quietClient : this.run.client;
  }

  see({ id }: Target, object: KubeObject | undefined): void {
    if (this.#firstSights.has(id)) this.run.hearEchoes();
    this.run.handedOut(object);
    this.#seen.set(id, object?.metadata.resourceVersion);
  }

  seeList({ kind }: DeclaredKind): void {
    const groupKind = groupKindOf(kind);
    for (const { entry } of this.#firstSights.values()) {
      if (groupKindOf(entry.kind) === groupKind) this.run.hearEchoes();
    }
    this.#listedKinds.add(groupKind);
  }

  /** From here on, reads include the write. */
  answered({ id }: Target): void {
    this.#firstSights.delete(id);
  }

  seenVersion({ id }: Target): string | undefined {
    return this.#seen.get(id);
  }

  /** Takes in the reply to a write, and gives it the form that the cache would. */
  received(target: Target, reply: KubeObject, like?: KubeObject): KubeObject {
    const object = target.entry.informer.selection.present(reply, like);
    this.answered(target);
    this.see(target, object);
    wakeIfNeverCached(target.entry, object, this.run.wake);
    if (this.isOwner(target) && object.metadata.uid === this.owner.metadata.uid) this.owner = object;
    return object;
  }

  skipped(verb: WriteVerb, { entry: { kind }, ref }: Target, subresource?: string): void {
    const object = { apiVersion: kind.apiVersion, kind: kind.kind, ...ref };
    this.run.writes.push({ verb, object, subresource, outcome: "skipped" });
  }

  /** Chooses among a kind's entries, and fills in the namespace. A name is never split at a slash. */
  async target(entries: readonly DeclaredKind[], name: string | Ref): Promise<Target> {
    const asked = askedRef(entries, name);
    const { entry, namespace } = await this.locate(entries, asked.namespace || this.run.ref.namespace);
    if (entry.informer.isNamespaced && !namespace) {
      throw new UsageError(
        `${this.owner.kind} is cluster-scoped, so say in which namespace the ${entry.kind.kind} "${asked.name}" is.`,
      );
    }
    const target = targetIn(entry, { namespace, name: asked.name });
    // Where its kind is in `owns` too, that entry may hold less of the object, or not hold it at all.
    return this.isOwner(target) && entries.includes(this.kinds.subject) ? this.ownerTarget : target;
  }

  /** The first entry that covers a namespace, once it can be read. `undefined` stands for all namespaces. */
  async locate(entries: readonly DeclaredKind[], namespace: string | undefined) {
    for (const entry of entries) {
      const { informer } = entry;
      if (!informer.isSynced) await this.#waitBriefly(informer.synced);
      if (!informer.isNamespaced) return { entry, namespace: undefined };
      const member = informer.memberFor(namespace);
      if (member && !member.isSynced) await this.#waitBriefly(member.catchUp(0, this.run.signal));
      if (member || namespace === undefined || !informer.isSynced) return { entry, namespace };
    }
    const kind = entries[0]?.kind ?? this.owner;
    throw new UsageError(
      `Controller "${this.definition.name}" does not watch ${describeKind(kind)} in the namespace ` +
        `"${namespace ?? ""}". Add it to the namespaces of the entry or the manager, or go through ctx.client.`,
    );
  }

  /** If the informer is still not ready, the read that follows says so. */
  async #waitBriefly(ready: Promise<void>): Promise<void> {
    await settlesWithin(this.run.client.clock, lateSyncMs, ready, this.run.signal);
  }
}

export function targetIn(entry: DeclaredKind, { namespace, name }: Ref): Target {
  const ref = namespace ? { namespace, name } : { name };
  return { entry, ref, id: idIn(entry.kind, ref) };
}

export function idIn({ apiVersion, kind }: Kind, { namespace, name }: Ref): string {
  return idOf({ apiVersion, kind, namespace, name });
}
