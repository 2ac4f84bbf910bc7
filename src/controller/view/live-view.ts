import type { Client } from "../../client/client.js";
import { abortable } from "../../core/async.js";
import {
  conflict,
  ConflictError,
  isNamespaceTerminating,
  KindNotServedError,
  NotFoundError,
  UsageError,
} from "../../core/errors.js";
import type { ReadRecord } from "../../core/instruments.js";
import { draft } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import { formatLabels } from "../../core/labels.js";
import type { KubeObject, Ref, StoredMeta } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import { keyOf, refForContext } from "../../core/refs.js";
import type { WriteVerb } from "../../core/writes.js";
import type { RunInCluster } from "../loop/run-in-cluster.js";
import { type DeclaredKind, type DeclaredKinds, ownerIndex } from "../wake/declared-kinds.js";
import { Dependencies } from "../wake/dependents.js";
import type { OptionalKind } from "../wake/optional-kind.js";
import { assertAvailable } from "./availability.js";
import { ClaimLists } from "./claim-lists.js";
import { covering } from "./covering.js";
import { type Echoes, RunEchoes } from "./echoes.js";
import {
  cachedChildren,
  currentChildren,
  gapsIn,
  hasCachedRemoteChild,
  remoteChildren,
  watchesOfChildren,
} from "./find-children.js";
import type { OutdatedCrds } from "./outdated-crds.js";
import { RunDefaults } from "./run-defaults.js";
import { isKindGoing, RunOptionals } from "./run-optionals.js";
import { SchemaCheck } from "./schema-check.js";
import { save, send } from "./send.js";
import type { ClusterView, Delete, Family, ListQuery, Operation, Reply, Save, Use } from "./view.js";
import { type Target as AnyTarget, targetIn } from "./view.js";

/** A live view is only ever handed the targets that it made, so their entries are its own. */
type Target = AnyTarget<DeclaredKind>;

/** What the views of one controller share between runs. */
export class LiveViews {
  readonly kinds: DeclaredKinds;
  readonly echoes: Echoes;
  readonly crds: OutdatedCrds;
  readonly schemas = new SchemaCheck();
  readonly claims = new ClaimLists();
  readonly dependencies: Dependencies;
  /** Whether the cluster is another than the subject's, where a kind that is missing holds up only its readers. */
  readonly isAway: boolean;
  readonly optionals = new Set<OptionalKind>();

  /** `home` is given for another cluster than the subject's. A key has one set of dependencies for all clusters. */
  constructor(kinds: DeclaredKinds, echoes: Echoes, crds: OutdatedCrds, home?: LiveViews) {
    this.dependencies = home?.dependencies ?? new Dependencies();
    this.isAway = home !== undefined;
    this.crds = crds;
    this.kinds = kinds;
    this.echoes = echoes;
  }

  open(run: RunInCluster): ClusterView {
    return new LiveView(this, run);
  }

  forget(key: string): void {
    this.dependencies.forget(key);
  }
}

/** The view that reads a cluster's informers, and writes through its client. */
class LiveView implements ClusterView {
  readonly subject: Target;
  readonly #shared: LiveViews;
  readonly #run: RunInCluster;
  readonly #echoes: RunEchoes;
  readonly #defaults: RunDefaults;
  readonly #optionals: RunOptionals;
  /** For each list of all namespaces that the run has made, whether it lacked a namespace. */
  readonly #unlisted: ((namespace: string) => boolean)[] = [];
  #quietClient: Client | undefined;

  constructor(shared: LiveViews, run: RunInCluster) {
    this.subject = targetIn(shared.kinds.subject, run.ref);
    this.#shared = shared;
    this.#run = run;
    this.#echoes = new RunEchoes(shared.echoes, run.key, run.wake);
    this.#defaults = new RunDefaults(shared.crds);
    this.#optionals = new RunOptionals(shared, run);
  }

  get ownedKinds(): DeclaredKind[] {
    const { kinds, isAway } = this.#shared;
    const canBeRead = ({ informer: { isAvailable, members } }: DeclaredKind) =>
      isAvailable && (members.length === 0 || !members.every(this.#run.lags));
    return isAway ? kinds.owned.filter(canBeRead) : kinds.owned;
  }

  async allOwnedKinds(): Promise<DeclaredKind[]> {
    for (const { declaration } of this.#shared.optionals)
      if (declaration.relation === "owns") await this.lacks(declaration.kind);
    return this.ownedKinds;
  }

  lacks(kind: Kind): Promise<boolean> {
    return this.#optionals.lacks(kind);
  }

  hasLacked(kind: Kind): boolean {
    return this.#optionals.hasLacked(kind);
  }

  serves(kind: Kind): Promise<boolean> {
    return this.#optionals.serves(kind);
  }

  allows(kind: Kind, use: Use): boolean {
    return this.#shared.kinds.allows(kind, use);
  }

  describe(kind: Kind, use: Use): DeclaredKind[] {
    return this.#shared.kinds.find(kind, use);
  }

  async locate(kind: Kind, name: string | Ref, use: Use): Promise<Target> {
    if (this.#shared.optionals.size > 0) await this.lacks(kind);
    const entries = this.describe(kind, use);
    const asked = refForContext(kind, name);
    const { entry, namespace } = await this.#covering(entries, asked.namespace || this.subject.ref.namespace);
    if (entry.isNamespaced && !namespace) {
      throw new UsageError(
        `${this.subject.entry.kind.kind} is cluster-scoped, so say in which namespace the ${kind.kind} "${asked.name}" is.`,
      );
    }
    const target = targetIn(entry, { namespace, name: asked.name });
    // Where the subject's kind is in `owns` too, that entry may hold less of the object, or not hold it at all.
    return target.id === this.subject.id && entries.includes(this.subject.entry) ? this.subject : target;
  }

  async servesStatus(kind = this.subject.entry.kind): Promise<boolean> {
    const { client, signal } = this.#run;
    return (await client.discovery.resolve(kind, { signal })).subresources.includes("status");
  }

  reportOutdatedCrd(fields: readonly string[]): void {
    this.#shared.crds.report(this.subject.entry.kind, fields);
  }

  async servesSubjectAs(apiVersion: string): Promise<boolean> {
    const { client, signal } = this.#run;
    try {
      await client.discovery.resolve({ apiVersion, kind: this.subject.entry.kind.kind }, { signal });
      return true;
    } catch (error) {
      if (error instanceof KindNotServedError) return false;
      throw error;
    }
  }

  async getSubject(): Promise<KubeObject | undefined> {
    return this.#show(this.subject, await this.lookUp(this.subject, "cache"));
  }

  validate({ entry }: Target, object: KubeObject) {
    return this.#shared.schemas.errorFor(entry, object);
  }

  async get(asked: Target, { signal }: CallOptions): Promise<KubeObject | undefined> {
    this.#run.assertOpen();
    this.dependOn(asked);
    const { demanded } = asked.entry;
    const target = demanded
      ? { ...asked, entry: await demanded.entryFor(this.#run, asked.ref, signal) }
      : asked;
    const object = this.#show(target, await abortable(this.lookUp(target, "cache"), signal));
    const { namespace, name } = target.ref;
    this.#record("get", target.entry.kind, { namespace, name, found: object ? 1 : 0 });
    const error = object && (await this.validate(target, object));
    if (error) throw error;
    return object;
  }

  async list(kind: Kind, { labels, index, signal, ...asked }: ListQuery): Promise<KubeObject[]> {
    const entries = this.describe(kind, "list");
    const indexed = index ? entries.filter(({ informer }) => informer.hasIndex(index.name)) : [];
    const { entry, namespace } = await this.#covering(
      indexed.length > 0 ? indexed : entries,
      asked.namespace,
    );
    this.#run.assertOpen();
    const query = { namespace, labels, index };
    if (namespace === undefined) await abortable(assertAvailable(this.#run, entry.informer.members), signal);
    const lacks = namespace === undefined && gapsIn(entry);
    this.#shared.dependencies.add(this.#run, entry.dependents, query);
    const cached = await abortable(entry.informer.currentList(query, this.#run.signal), signal);
    const objects = this.#run.dry?.list(entry.informer, query, cached) ?? cached;
    if (lacks) this.#unlisted.push(lacks);
    const selector = [index && `${index.name}:${index.value}`, formatLabels(labels)]
      .filter(Boolean)
      .join(" ");
    this.#record("list", kind, { namespace, selector: selector || undefined, found: objects.length });
    return this.#showList(entry, objects);
  }

  async owned(kind: Kind, family: Family, { signal }: CallOptions): Promise<KubeObject[]> {
    const found = new Map<string, KubeObject>();
    const index = { name: ownerIndex, value: family.owner.metadata.uid };
    for (const entry of this.describe(kind, "own")) {
      this.#run.assertOpen();
      // A change to a child wakes its owner anyway, unless the entry has a filter.
      if (entry.declaration.filters.length > 0)
        this.#shared.dependencies.add(this.#run, entry.dependents, { namespace: undefined, index });
      await this.#covering([entry], undefined);
      await abortable(assertAvailable(this.#run, watchesOfChildren(entry, family)), signal);
      const children = await abortable(
        this.children(entry, family, () => true),
        signal,
      );
      for (const child of await this.#showList(entry, children)) found.set(child.metadata.uid, child);
    }
    this.#record("owned", kind, { namespace: this.subject.ref.namespace, found: found.size });
    return [...found.values()];
  }

  async lookUp(
    { entry, ref }: Target,
    from: Parameters<ClusterView["lookUp"]>[1],
    { signal }: CallOptions = {},
  ): Promise<KubeObject | undefined> {
    const { kind, informer } = entry;
    if (from === "cache") {
      const current = await informer.current(ref, this.#run.signal);
      const cached = this.#run.dry ? this.#run.dry.get(informer, ref, current) : current;
      return cached && this.#defaults.fill(entry, cached);
    }
    const live = await this.#run.client.get(kind, ref, { metadataOnly: from === "metadata", signal });
    return live && from === "server" ? this.#defaults.fill(entry, informer.selection.present(live)) : live;
  }

  async listedClaim({ entry, ref }: Target, child: KubeObject, { signal }: CallOptions) {
    const member = entry.relation === "owns" ? entry.informer.memberFor(ref.namespace) : undefined;
    return member && abortable(this.#shared.claims.take(this.#run, member, child), signal);
  }

  asCached({ entry }: Target, whole: KubeObject): KubeObject {
    return entry.informer.selection.present(draft(whole));
  }

  async children(
    entry: DeclaredKind,
    family: Family,
    test: (metadata: StoredMeta) => boolean,
  ): Promise<KubeObject[]> {
    await this.#covering([entry], undefined);
    this.#run.assertOpen();
    return currentChildren(this.#run, entry, family, test);
  }

  readonly cachedChildren = cachedChildren;
  readonly hasCachedRemoteChild = hasCachedRemoteChild;

  async remoteChildren(entry: DeclaredKind, family: Family): Promise<KubeObject[]> {
    await this.#covering([entry], undefined);
    return remoteChildren(this.#run, entry, family);
  }

  hasListedWithout(namespace: string | undefined): boolean {
    return this.#unlisted.some((lacks) => lacks(namespace ?? ""));
  }

  dependOn({ entry, ref: { namespace, name } }: Target): void {
    this.#shared.dependencies.add(this.#run, entry.demanded ?? entry.dependents, { namespace, name });
  }

  write(operation: Save<DeclaredKind>, like?: KubeObject): Promise<Reply>;
  write(operation: Delete<DeclaredKind>): Promise<boolean>;
  async write(operation: Operation<DeclaredKind>, like?: KubeObject): Promise<Reply | boolean> {
    const { target } = operation;
    const { entry } = target;
    const client = this.#echoes.sending(operation)
      ? (this.#quietClient ??= this.#run.client.derive({ author: this.#echoes.author }))
      : this.#run.client;
    let reply: KubeObject | boolean;
    try {
      reply = await send(client, operation.verb === "delete" ? operation : this.#defaults.strip(operation));
    } catch (error) {
      // An object that has vanished is as routine as one that has changed, and both prove the cache wrong.
      const hasVanished = error instanceof NotFoundError && this.#echoes.mayHaveFound(target);
      if (hasVanished) this.#run.excuse(error);
      // It takes a few seconds to be sure that an optional kind has gone, and the key then runs again.
      if (entry.declaration.isOptional && isKindGoing(error)) this.#run.excuse(error);
      // A namespace's deletion may take long, and only its end, or the owner's, can help.
      if (isNamespaceTerminating(error)) this.#run.excuse(error, { isWait: true });
      if (target.ref.name && (hasVanished || error instanceof ConflictError)) this.#distrust(target);
      throw error;
    }
    this.#echoes.answered(target);
    if (typeof reply === "boolean") return reply;

    // Presenting the reply consumes it, and a transform may change any part.
    const whole = entry.isPartial ? draft(reply) : { ...reply };
    const object = this.#defaults.fill(entry, entry.informer.selection.present(reply, like));
    this.#show(target.ref.name ? target : targetIn(entry, object.metadata), object);
    return { object, whole };
  }

  dryRun(operation: Save): Promise<KubeObject> {
    return save(this.#run.client, operation, { dryRun: true });
  }

  skip(
    verb: WriteVerb,
    target: Target,
    { given, subresource }: Parameters<ClusterView["skip"]>[2] = {},
  ): void {
    const { apiVersion, kind } = target.entry.kind;
    this.#run.writes.push({
      verb,
      object: { apiVersion, kind, ...target.ref },
      subresource,
      outcome: "skipped",
    });
    if (given) this.#show(target, given);
  }

  hasShown(target: Target, { metadata }: KubeObject): boolean {
    return this.#echoes.seenVersion(target) === metadata.resourceVersion;
  }

  outdated(target: Target, message: string): ConflictError {
    this.#distrust(target);
    return conflict(message);
  }

  absent(target: Target): NotFoundError {
    const { member } = this.#run;
    const message = `${target.id}${member ? ` in the cluster ${keyOf(member)}` : ""} was not found`;
    const error = new NotFoundError(message, { code: 404, reason: "NotFound", message });
    if (this.#echoes.mayHaveFound(target)) this.#run.excuse(error);
    this.#show(target, undefined);
    return error;
  }

  succeeded(): void {
    this.#shared.dependencies.dropUnasked(this.#run);
  }

  #distrust({ entry, ref }: Target): void {
    entry.informer.memberFor(ref.namespace)?.tracker.doubt(ref);
  }

  /** Every single object that the user's code is given passes through here, and so does every miss. */
  #show(target: Target, object: KubeObject | undefined): KubeObject | undefined {
    this.#echoes.saw(target, object);
    if (object) this.#learnOf(target.entry, object);
    return object;
  }

  /** The list is sorted, because the cache's order differs from run to run and would leak into what is applied. */
  #showList(entry: DeclaredKind, objects: KubeObject[]): Promise<KubeObject[]> {
    this.#echoes.sawList(entry.kind);
    for (const object of objects) {
      // A version is worth noting only if the object may be applied or modified.
      if (entry.relation === "owns" || entry.isEdited)
        this.#echoes.saw(targetIn(entry, object.metadata), object);
      this.#learnOf(entry, object);
    }
    const filled = entry.kind.schema ? objects.map((object) => this.#defaults.fill(entry, object)) : objects;
    return this.#shared.schemas.valid(entry, filled.sort(byNamespaceAndName), (err) =>
      this.#run.log.warn({ err }, "Leaving an object out of a list"),
    );
  }

  #learnOf(entry: DeclaredKind, object: KubeObject): void {
    this.#run.handedOut(object);
    this.#echoes.expectInCache(entry, object);
  }

  #record(
    verb: ReadRecord["verb"],
    { apiVersion, kind }: Kind,
    rest: Omit<ReadRecord, "verb" | "apiVersion" | "kind">,
  ): void {
    this.#run.reads.push({ verb, apiVersion, kind, ...rest });
  }

  #covering(entries: readonly DeclaredKind[], namespace: string | undefined) {
    return covering(this.#run, entries, namespace, entries[0] ?? this.subject.entry);
  }
}

function byNamespaceAndName({ metadata: a }: KubeObject, { metadata: b }: KubeObject): number {
  if (a.namespace !== b.namespace) return (a.namespace ?? "") < (b.namespace ?? "") ? -1 : 1;
  return a.name < b.name ? -1 : 1;
}
