import { defineKind, describeKind, groupKindOf, type Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { isOlder, isOrdered } from "../../core/resource-version.js";
import type { Write, WriteObserver, WriteOutcome } from "../../core/writes.js";

/** These go on whether or not there is work, so they are no sign of it. */
const chatter = new Set(["Event", "Event.events.k8s.io", "Lease.coordination.k8s.io"]);

/** An object that was written outside the sandbox's namespace. */
export interface Stray {
  readonly kind: Kind;
  readonly ref: Ref;
  readonly mayBeNew: boolean;
}

/** What the test and its operator have written. */
export class Journal {
  readonly namespace: string;
  /** Rises as each write begins and ends. */
  activity = 0;
  inFlight = 0;
  /** The operator's writes since they were last taken. */
  readonly lines: string[];
  /** How often the operator has written each object since this was last cleared. */
  readonly repeats = new Map<string, number>();
  /** The kinds written inside the namespace. */
  readonly kinds = new Map<string, Kind>();
  readonly strays = new Map<string, Stray>();
  /**
   * The Namespaces that the operator has made or deleted, unless the test deleted them since. A test that does so wants
   * to see the operator in a namespace that is terminating, or is only tidying up.
   */
  readonly operatorNamespaces = new Set<string>();
  /** The base64 values of the Secrets written, so that reports can hide them wherever they were copied to. */
  readonly secrets: Set<string>;
  testWrites = 0;
  readonly #place: string;
  readonly #newest = new Map<string, string>();

  /** A member's journal shares its lines with that of the home cluster, so they stay in order, and its secrets too. */
  constructor(namespace: string, member?: { readonly name: string; readonly home: Journal }) {
    this.namespace = namespace;
    this.lines = member?.home.lines ?? [];
    this.secrets = member?.home.secrets ?? new Set();
    this.#place = inMember(member?.name);
  }

  /** Counts something that the test has changed by other means than a write. */
  noteTestChange(): void {
    this.activity++;
    this.testWrites++;
  }

  /** The newest version that a write of this kind got in the namespace, or the empty string. */
  newestVersion(kind: Kind): string {
    return this.#newest.get(groupKindOf(kind)) ?? "";
  }

  observer(author: "test" | "operator"): WriteObserver {
    return (write) => {
      if (chatter.has(groupKindOf(write))) return undefined;
      this.activity++;
      this.inFlight++;
      return (outcome) => {
        this.activity++;
        this.inFlight--;
        const name = write.name ?? (outcome.type === "stored" ? outcome.object.metadata.name : undefined);
        if (outcome.type !== "refused") this.#remember({ ...write, name }, outcome);
        if (outcome.type !== "refused" && name && groupKindOf(write) === "Namespace")
          this.#noteNamespace(name, write, author);
        if (author === "operator") this.#describe({ ...write, name }, outcome);
        else this.testWrites++;
        if (outcome.type === "stored") for (const value of secretsIn(outcome.object)) this.secrets.add(value);
      };
    };
  }

  #remember({ apiVersion, kind: kindName, namespace, name, verb }: Write, outcome: WriteOutcome): void {
    const kind = defineKind({ apiVersion, kind: kindName });
    if (namespace === this.namespace) {
      if (!this.kinds.has(groupKindOf(kind))) this.kinds.set(groupKindOf(kind), kind);
      const version = outcome.type === "stored" ? outcome.object.metadata.resourceVersion : "";
      if (isOrdered(version) && isOlder(this.newestVersion(kind), version)) {
        this.#newest.set(groupKindOf(kind), version);
      }
    } else if (name) {
      const id = `${describeKind(kind)} ${keyOf({ namespace, name })}`;
      const mayBeNew = this.strays.get(id)?.mayBeNew ?? (verb === "create" || verb === "apply");
      this.strays.set(id, { kind, ref: { namespace, name }, mayBeNew });
    }
  }

  #noteNamespace(name: string, { verb }: Write, author: "test" | "operator"): void {
    if (author === "test" && verb === "delete") this.operatorNamespaces.delete(name);
    if (author === "operator" && ["create", "apply", "delete"].includes(verb))
      this.operatorNamespaces.add(name);
  }

  #describe({ verb, kind, namespace, name = "*", subresource }: Write, outcome: WriteOutcome): void {
    const key = namespace === this.namespace ? name : keyOf({ namespace, name });
    const object = `${kind} ${key}`;
    const suffix = outcome.type === "refused" ? " (refused)" : "";
    this.lines.push(`${verb} ${object}${subresource ? `/${subresource}` : ""}${this.#place}${suffix}`);
    this.repeats.set(object, (this.repeats.get(object) ?? 0) + 1);
  }
}

/** What follows the name of a thing in a member cluster. */
export function inMember(name: string | undefined): string {
  return name === undefined ? "" : ` in ${name}`;
}

export function secretsIn(
  object: KubeObject & { readonly data?: Readonly<Record<string, string>> },
): string[] {
  return groupKindOf(object) === "Secret" ? Object.values(object.data ?? {}) : [];
}
