// A cluster as a planned run meets it: a client whose writes are dry runs, and reads that show what those would do.
import type { InformerHandle, Query } from "../../cache/handle.js";
import type {
  ApplyOptions,
  Client,
  DeleteAllOptions,
  DeleteOptions,
  DeriveOptions,
  GetOptions,
  ListOptions,
  PagesOptions,
  RequestOptions,
} from "../../client/client.js";
import { isReview } from "../../client/verbs/report-write.js";
import type { DryCluster } from "../../controller/loop/planner.js";
import { UsageError } from "../../core/errors.js";
import { matchesFields, parseFields } from "../../core/fields.js";
import { draft, isRecord, type JsonObject, mergePatchBetween } from "../../core/json.js";
import { describeKind, type Kind } from "../../core/kind.js";
import { matchesLabels, parseLabels } from "../../core/labels.js";
import type { KubeObject, ObjectMeta, Ref } from "../../core/object.js";
import { refForClient } from "../../core/refs.js";
import { type DryRuns, fetchWhole, send } from "./dry-runs.js";
import type { Save, Whole } from "./patches.js";

/** The subresources that are written in the shape of their object. */
const sameShape = [undefined, "status", "resize", "ephemeralcontainers", "approval", "finalize"];

/** Hears of what goes wrong with a run's calls, even if the user's code catches it and goes on. */
export interface Witness {
  /** A call that has no dry run. */
  refused(call: string): void;
  failed(error: unknown): void;
}

export class PlannedCluster implements DryCluster {
  readonly client: Client;
  readonly #runs: DryRuns;
  readonly #witness: Witness;

  constructor(real: Client, runs: DryRuns, witness: Witness) {
    this.#runs = runs;
    this.#witness = witness;
    this.client = this.#standIn(real);
  }

  get({ selection }: InformerHandle, ref: Ref, cached: KubeObject | undefined): KubeObject | undefined {
    const fate = this.#runs.fateOf(selection.kind, ref);
    if (cached && !selection.isPartial) this.#runs.saw(cached);
    if (!fate) return cached;
    return fate.after && selection.matches(fate.after) !== false
      ? selection.present(draft(fate.after))
      : undefined;
  }

  list(informer: InformerHandle, { namespace, labels, index, concerns }: Query, cached: KubeObject[]) {
    const isAskedFor = (object: KubeObject) =>
      informer.covers(object.metadata.namespace) &&
      (namespace === undefined || object.metadata.namespace === namespace) &&
      matchesLabels(labels, object.metadata.labels) &&
      (concerns?.(object.metadata) ?? true) &&
      (!index || informer.index(index.name).valuesOf(object).includes(index.value));
    return this.#laidOver(informer.selection.kind, cached, ({ metadata }) => {
      const object = this.get(informer, metadata, undefined);
      return object && isAskedFor(object) ? object : undefined;
    });
  }

  /** A list without what the run has written, and then with those results that `select` gives a form to. */
  #laidOver(kind: Kind, listed: KubeObject[], select: (after: Whole) => KubeObject | undefined) {
    const fates = this.#runs.fates.filter((fate) => describeKind(fate.kind) === describeKind(kind));
    if (fates.length === 0) return listed;
    return [
      ...listed.filter(({ metadata }) => !this.#runs.fateOf(kind, metadata)),
      ...fates.flatMap(({ after }) => (after && select(after)) ?? []),
    ];
  }

  /** A method that is not replaced here is the real client's, whose writes are all refused during a plan. */
  #standIn(real: Client): Client {
    const refuse = (call: string) => () => this.#refuse(`client.${call}`);
    const saveBody =
      (verb: "create" | "update" | "apply") =>
      (kind: Kind, body: Whole, options: ApplyOptions = {}) =>
        this.#save(
          real,
          kind,
          { name: "", ...(body.metadata as ObjectMeta | undefined) } as Ref,
          { verb, body, fieldManager: options.fieldManager ?? "" },
          options,
        );
    const methods = {
      get: (kind: Kind, ref: Ref | string, options: GetOptions = {}) => this.#get(real, kind, ref, options),
      list: (kind: Kind, options: ListOptions = {}) => this.#list(real, kind, options),
      async *pages(kind: Kind, { limit, ...options }: PagesOptions = {}) {
        yield { items: await methods.list(kind, options), resourceVersion: "" };
      },
      create: saveBody("create"),
      update: saveBody("update"),
      apply: saveBody("apply"),
      patch: (kind: Kind, ref: Ref | string, patch: JsonObject, options: ApplyOptions = {}) =>
        this.#save(real, kind, refForClient("patch", ref), { verb: "patch", patch }, options),
      modify: (
        kind: Kind,
        ref: Ref | string,
        change: (object: unknown) => unknown,
        options: ApplyOptions = {},
      ) => this.#modify(real, kind, refForClient("modify", ref), change, options),
      delete: (kind: Kind, ref: Ref | string, options: DeleteOptions = {}) =>
        this.#delete(real, kind, refForClient("delete", ref), options),
      deleteAll: async (kind: Kind, { namespace, labels, fields, ...options }: DeleteAllOptions = {}) => {
        const within = {
          labels,
          fields,
          namespace: (await located(real, kind, { namespace, name: "" })).namespace,
        };
        for (const { metadata } of await this.#list(real, kind, within))
          await this.#delete(real, kind, metadata, options);
      },
      request: (path: string, options: RequestOptions = {}) =>
        /^(GET|HEAD)$/i.test(options.method ?? "GET")
          ? real.request(path, options)
          : refuse("request with a write")(),
      derive: (options: DeriveOptions) => this.#standIn(real.derive(options)),
      ...Object.fromEntries(
        ["exec", "spawn", "attach", "connect", "portForward"].map((call) => [call, refuse(call)]),
      ),
    };
    return new Proxy(real, {
      get: (target, name) => {
        const member: unknown = Reflect.get(Object.hasOwn(methods, name) ? methods : target, name);
        if (typeof member !== "function" || name === "constructor") return member;
        return (...args: unknown[]) => {
          const result: unknown = member.apply(target, args);
          if (result instanceof Promise) result.catch((error: unknown) => this.#witness.failed(error));
          return result;
        };
      },
    });
  }

  #refuse(call: string): Promise<never> {
    this.#witness.refused(call);
    return Promise.reject(
      new UsageError(`${call} has no dry run, so keelson plan refuses it. Skip it if ctx.isPlan.`),
    );
  }

  async #get(real: Client, kind: Kind, given: Ref | string, options: GetOptions): Promise<unknown> {
    const ref = await located(real, kind, refForClient("get", given));
    const fate = sameShape.includes(options.subresource) ? this.#runs.fateOf(kind, ref) : undefined;
    return fate ? fate.after && inForm(fate.after, options) : real.get(kind, given, options);
  }

  async #list(real: Client, kind: Kind, options: ListOptions): Promise<KubeObject[]> {
    const listed = (await real.list(kind, options)) as KubeObject[];
    const [labels, fields] = [parseLabels(options.labels), parseFields(options.fields)];
    return this.#laidOver(kind, listed, (after) => {
      const { namespace } = after.metadata;
      const isThere = !namespace || (options.namespace ?? namespace) === namespace;
      const matches = matchesLabels(labels, after.metadata.labels) && matchesFields(fields, after) !== false;
      return isThere && matches ? inForm(after, options) : undefined;
    });
  }

  async #save(real: Client, kind: Kind, given: Ref, save: Save, options: ApplyOptions): Promise<unknown> {
    const { subresource, dryRun } = options;
    const ref = await located(real, kind, given);
    const rehearse = () => send(real, kind, ref, save, options);
    // A subresource such as `proxy` passes a request on to something that knows nothing of dry runs.
    if (![...sameShape, "scale", "eviction", "token"].includes(subresource))
      return this.#refuse(`A write to the subresource ${subresource ?? ""}`);
    // These are questions, of which nothing is ever stored.
    if (dryRun || subresource === "token" || isReview(kind)) return rehearse();
    if (sameShape.includes(subresource)) return this.#runs.save(real, kind, ref, save, options);

    const reply = await rehearse();
    const { signal } = options;
    if (subresource === "eviction")
      await this.#runs.delete(real, kind, ref, { signal }, () => Promise.resolve());
    else
      await this.#scale(real, kind, ref, isRecord(reply.spec) ? reply.spec.replicas : undefined, { signal });
    return reply;
  }

  /** A custom kind may keep its count anywhere, and the reply does not say where. */
  async #scale(real: Client, kind: Kind, ref: Ref, replicas: unknown, options: ApplyOptions): Promise<void> {
    const spec = (await fetchWhole(real, kind, ref, options))?.spec;
    if (!isRecord(spec) || !("replicas" in spec)) return this.#refuse(`Scaling a ${kind.kind}`);
    const patch = { merge: { spec: { replicas: replicas ?? 0 } } };
    await this.#runs.save(real, kind, ref, { verb: "patch", patch }, options);
  }

  async #modify(
    real: Client,
    kind: Kind,
    ref: Ref,
    change: (object: unknown) => unknown,
    options: ApplyOptions,
  ) {
    const { subresource, signal } = options;
    const current = (await this.#get(real, kind, ref, { subresource, signal })) as Whole | undefined;
    const edited = current && draft(current);
    if (edited) await change(edited);
    // The patch of an absent object fails as the modify would.
    const merge = current && edited ? mergePatchBetween(current, edited) : {};
    return merge ? this.#save(real, kind, ref, { verb: "patch", patch: { merge } }, options) : current;
  }

  async #delete(real: Client, kind: Kind, given: Ref, options: DeleteOptions): Promise<boolean> {
    const ref = await located(real, kind, given);
    // The server does not know the version of an object that a dry run has changed.
    const preconditions = this.#runs.fateOf(kind, ref) ? undefined : options.preconditions;
    const rehearse = () => real.delete(kind, ref, { ...options, preconditions, dryRun: true });
    return options.dryRun ? rehearse() : this.#runs.delete(real, kind, ref, options, rehearse);
  }
}

/** The ref with the namespace that the client would use. */
export async function located(client: Client, kind: Kind, { namespace, name }: Ref): Promise<Ref> {
  const scope = kind.scope ?? (await client.discovery.resolve(kind)).scope;
  return scope === "Cluster" ? { name } : { namespace: namespace ?? (await client.config()).namespace, name };
}

function inForm(object: Whole, { metadataOnly }: Pick<GetOptions, "metadataOnly">): KubeObject {
  const { apiVersion, kind, metadata } = object;
  return draft(metadataOnly ? { apiVersion, kind, metadata } : object);
}
