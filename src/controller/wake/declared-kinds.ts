import type { InformerHandle } from "../../cache/handle.js";
import type { NamespaceGate } from "../../cache/namespaces.js";
import { ignore } from "../../core/async.js";
import type { Relation } from "../../core/cause.js";
import { KindNotServedError, UsageError } from "../../core/errors.js";
import { checkKind, describeKind, type Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { controllingUid } from "../children/marks.js";
import type { Declaration } from "../define/declaration.js";
import type { Wiring } from "../loop/wiring.js";
import type { KindFacts, Use } from "../view/view.js";
import { DemandedObjects } from "./demanded-objects.js";
import { Dependents } from "./dependents.js";

/** The name of the index that files children under the UID of what controls them. */
export const ownerIndex = "keelson.dev/owner";

/** One entry of a running controller: its informer, and the keys that depend on its objects. */
export class DeclaredKind implements KindFacts {
  readonly declaration: Declaration;
  readonly kind: Kind;
  readonly relation: Relation;
  readonly informer: InformerHandle;
  readonly dependents: Dependents;
  /** The objects of an `onDemand` entry, whose own informer holds none. */
  demanded: DemandedObjects<DeclaredKind> | undefined;

  private constructor(
    declaration: Declaration,
    informer: InformerHandle,
    dependents = new Dependents(informer),
  ) {
    this.declaration = declaration;
    this.kind = declaration.kind;
    this.relation = declaration.relation;
    this.informer = informer;
    this.dependents = dependents;
  }

  /** Opens the informer. `subject` is the `for` entry, and is absent when that is the one being opened. */
  static open(wiring: Wiring, declaration: Declaration, subject?: DeclaredKind): DeclaredKind {
    if (declaration.isOnDemand) return DeclaredKind.#openOnDemand(wiring, declaration);
    const { kind, relation, indexes, informer: options } = declaration;
    const resyncMs = options.resyncMs ?? (relation === "for" ? wiring.resyncMs : undefined);
    // Shards do not narrow what an entry explicitly asks to read.
    const gate = !subject
      ? wiring.gate
      : options.namespace === undefined
        ? gateBeside(subject, wiring.gate)
        : undefined;
    const namespace = options.namespace ?? wiring.namespaces;
    const informer = wiring.cluster.cache.open(kind, { ...options, namespace, resyncMs }, gate);
    try {
      if (relation === "owns") informer.addIndex(ownerIndex, controllingUid);
      for (const [name, valuesOf] of Object.entries(indexes)) informer.addIndex(name, valuesOf);
    } catch (error) {
      void informer.close();
      throw error;
    }
    return new DeclaredKind(declaration, informer);
  }

  /** Shards do not narrow such an entry, as a replica holds only what its own keys read anyway. */
  static #openOnDemand({ cluster: { cache }, namespaces }: Wiring, declaration: Declaration): DeclaredKind {
    const { kind, informer: options } = declaration;
    let demanded: DemandedObjects<DeclaredKind> | undefined = undefined;
    const namespace = options.namespace ?? namespaces;
    const informer = cache.open(kind, { ...options, namespace, onScope: () => demanded?.prune() });
    const whole = new DeclaredKind(declaration, informer);
    const openOne = ({ namespace, name }: Ref) => {
      const only = { name, scope: informer.isNamespaced ? "Namespaced" : "Cluster" } as const;
      return new DeclaredKind(
        declaration,
        cache.open(kind, { ...options, namespace, only }),
        whole.dependents,
      );
    };
    whole.demanded = demanded = new DemandedObjects(whole, openOne);
    return whole;
  }

  async close(): Promise<void> {
    await Promise.all([this.demanded?.close(), this.informer.close()]);
  }

  get isEdited(): boolean {
    return this.declaration.isEdited;
  }

  get isNamespaced(): boolean {
    return this.informer.isNamespaced;
  }

  get isRestricted(): boolean {
    return this.informer.isRestricted;
  }

  get isPartial(): boolean {
    return this.informer.selection.isPartial;
  }

  get isTransformed(): boolean {
    return this.informer.selection.transform !== undefined;
  }

  get hasSelectors(): boolean {
    return this.informer.selection.hasSelectors;
  }

  selects(object: KubeObject): boolean | undefined {
    return this.informer.selection.matches(object);
  }
}

/**
 * The gate for an entry other than `for`. Objects of a cluster-scoped kind are sharded by name, and a run for one
 * may need any namespace, so their controller's other entries are not narrowed.
 */
function gateBeside(
  { kind, informer }: DeclaredKind,
  gate: NamespaceGate | undefined,
): NamespaceGate | undefined {
  if (!gate || kind.scope) return kind.scope === "Cluster" ? undefined : gate;
  // The scope is not known until the `for` informer is available.
  return {
    admits: (namespace) => !informer.isNamespaced || gate.admits(namespace),
    onChange(listener) {
      let isListening = true;
      informer.available.then(() => isListening && listener(), ignore);
      const leave = gate.onChange(listener);
      return () => {
        isListening = false;
        leave();
      };
    },
  };
}

export function isSameKind(one: Kind, other: Kind): boolean {
  return one.kind === other.kind && one.apiVersion === other.apiVersion;
}

/** For each use of a kind, the relations that allow it in order of preference, and its wording in an error. */
const uses: Record<Use, { readonly relations: readonly [Relation, ...Relation[]]; readonly action: string }> =
  {
    read: { relations: ["reads", "watches", "owns", "for"], action: "read" },
    list: { relations: ["reads", "watches", "owns", "for"], action: "read" },
    patch: { relations: ["owns", "for", "reads"], action: "write" },
    write: { relations: ["owns", "for"], action: "write" },
    own: { relations: ["owns"], action: "have children of" },
  };

function permits({ relation, isEdited, isOnDemand }: Declaration, use: Use): boolean {
  if (isOnDemand) return use === "read";
  return uses[use].relations.includes(relation) && (use !== "patch" || relation !== "reads" || isEdited);
}

/** All the entries of a running controller. They are the only kinds that its runs may touch. */
export class DeclaredKinds {
  readonly subject: DeclaredKind;
  readonly #controller: string;
  readonly #option: string;
  readonly #entries = new Set<DeclaredKind>();
  /** Every declaration. Unlike the entries, they include the optional kinds that are not served. */
  readonly declarations = new Set<Declaration>();

  /** `option` is what comes before `owns` and `reads` in the definition, such as `fleet.`. */
  constructor(controller: string, subject: DeclaredKind, option = "") {
    this.#option = option;
    this.#controller = controller;
    this.subject = subject;
  }

  get all(): DeclaredKind[] {
    return [...this.#entries];
  }

  get owned(): DeclaredKind[] {
    return this.all.filter(({ relation }) => relation === "owns");
  }

  add(entry: DeclaredKind): void {
    this.#entries.add(entry);
  }

  delete(entry: DeclaredKind): void {
    this.#entries.delete(entry);
  }

  /** Whether a kind is declared for a use, whether or not it is served. */
  allows(kind: Kind, use: Use): boolean {
    checkKind(`Controller "${this.#controller}"`, kind);
    return [...this.declarations].some((each) => isSameKind(each.kind, kind) && permits(each, use));
  }

  /** The entries that allow a use of a kind. For a read, one without selectors comes first, then a whole one. */
  find(kind: Kind, use: Use): DeclaredKind[] {
    checkKind(`Controller "${this.#controller}"`, kind);
    const candidates = this.all.filter(
      (entry) => isSameKind(entry.kind, kind) && permits(entry.declaration, use),
    );
    const found = uses[use].relations.flatMap((relation) =>
      candidates.filter((each) => each.relation === relation),
    );
    if (found.length === 0) throw this.#refusal(kind, use);
    // An entry that holds every object whole saves the watch that one on demand would open.
    const rank = ({ hasSelectors, isPartial, demanded }: DeclaredKind) =>
      Number(hasSelectors) * 2 + Number(isPartial) || (demanded ? 0.5 : 0);
    const isRanked = use === "read" || use === "list" || found.some(({ isEdited }) => isEdited);
    return isRanked ? found.sort((a, b) => rank(a) - rank(b)) : found;
  }

  #refusal(kind: Kind, use: Use): Error {
    const [who, what] = [`Controller "${this.#controller}"`, describeKind(kind)];
    const context = { "fleet.": "cluster", "home.": "ctx.home" }[this.#option] ?? "ctx";
    if (this.allows(kind, use)) {
      return new KindNotServedError(
        `The server does not serve the optional kind ${what}. Ask "await ${context}.serves(${kind.kind})" first.`,
      );
    }
    const declared = [...this.declarations].filter((each) => isSameKind(each.kind, kind));
    if (use === "list" && declared.length > 0) {
      return new UsageError(
        `${who} reads ${what} on demand, so it holds no list of them. Get each by name, remove onDemand, ` +
          `or go through ${context}.client.`,
      );
    }
    if (declared.some(({ isEdited }) => isEdited)) {
      return new UsageError(
        `${who} has ${what} in "edits", so those objects are not its own. ` +
          `It can read them, and change them with ctx.patch and ctx.modify. For more, add ${kind.kind} to "owns".`,
      );
    }
    const { relations, action } = uses[use];
    return new UsageError(
      `${who} cannot ${action} ${what}, which it does not declare for that. ` +
        `Add ${kind.kind} to "${this.#option}${relations[0]}", or go through ${context}.client.` +
        (use === "patch" ? ` If the objects are not its own, add it to "edits".` : ""),
    );
  }
}
