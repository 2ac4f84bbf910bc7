import { setTimeout } from "node:timers/promises";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { createTenant, grant, unserved } from "./access.js";
import { Gadget } from "./operator.js";

export const misdeeds = ["deep", "huge", "flood", "failing", "quoting", "revoked", "deleted"];

/** The namespaces of the hostile tenants. */
export const tenants = {
  noisy: "tenant-noisy",
  broken: "tenant-broken",
  revoked: "tenant-revoked",
  deleted: "tenant-deleted",
};

/** No way of escaping text changes the first part of the password, so a search for it finds them all. */
export const passwordStem = "hunter2Correct7Horse";
export const password = `${passwordStem}&"TOP"`;

const hugeBytes = 900_000;
const kindLabel = "soak.example.com/misdeed";

/**
 * Plays the hostile tenants. It shares a process with the quiet tenant's stopwatch, so it sends ready-made text and
 * asks for no object back.
 */
export class HostileTenants {
  /** How many requests each misdeed has made since its objects were created. */
  changes = {};
  #client;
  #chosen;
  #callMs;
  #dice;
  /** The objects of each misdeed. One that was not chosen has none. */
  #groups;
  #value = 0;
  #visitors = [];

  constructor(client, { misdeeds: chosen, failing, "call-ms": callMs }, dice) {
    this.#client = client;
    this.#chosen = chosen;
    this.#callMs = callMs;
    // Each misdeed has its own dice, so that the timing of one cannot change what another does.
    this.#dice = Object.fromEntries(misdeeds.map((name, at) => [name, dice(10 + at)]));
    const group = (name, namespace, count) => [
      name,
      Array.from({ length: chosen.has(name) ? count : 0 }, (_, at) => ({ namespace, name: `${name}-${at}` })),
    ];
    this.#groups = Object.fromEntries([
      group("deep", tenants.noisy, 6),
      group("huge", tenants.noisy, 10),
      group("flood", tenants.noisy, Math.ceil(failing / 2)),
      group("failing", tenants.broken, failing),
      group("quoting", tenants.broken, 10),
      group("revoked", tenants.revoked, 10),
      group("deleted", tenants.deleted, 10),
    ]);
  }

  /** Creates the tenants and their objects, all of which are harmless but for their number and size. */
  async moveIn() {
    const client = this.#client;
    for (const namespace of Object.values(tenants)) {
      await createTenant(client, namespace);
      await client.create(ConfigMap, { metadata: { namespace, name: "settings" } });
      await client.create(Secret, { metadata: { namespace, name: "login" }, stringData: { password } });
    }
    for (const name of misdeeds) {
      const spec = { value: 0, callMs: this.#callMs };
      if (name === "huge") spec.payload = { lines: Array(hugeBytes / 100).fill("x".repeat(97)) };
      if (name === "failing") spec.fails = "briefly";
      // The tenant's own finalizer keeps its namespace terminating long after the RoleBinding has gone.
      const finalizers = name === "deleted" ? ["soak.example.com/tenant"] : [];
      await inParallel(this.#groups[name], (ref) =>
        client.create(Gadget, { metadata: { ...ref, labels: { [kindLabel]: name }, finalizers }, spec }),
      );
    }
  }

  /** Describes the objects that could be served and have not been. */
  async unservedOnArrival() {
    const lists = Object.values(tenants).map((each) => unserved(this.#client, each, `${kindLabel}!=failing`));
    return (await Promise.all(lists)).flat();
  }

  /** Gives objects that the operator already holds their deep values and their long errors. */
  async turn() {
    const { deep, quoting } = this.#groups;
    for (const [at, ref] of deep.entries()) await this.#deepen(ref, 3500 + (6000 * at) / (deep.length - 1));
    for (const ref of quoting) await this.#change(ref, `"fails":"at length"`);
  }

  /** Misbehaves until the signal aborts. The deep and the huge objects are always woken, but rewritten only if told. */
  async run(signal, { rewritesLarge }) {
    const every = async (name, meanMs, act) => {
      const dice = this.#dice[name];
      for (let dueAt = performance.now(); this.#chosen.has(name);) {
        dueAt += dice.between(meanMs / 2, meanMs * 1.5);
        await setTimeout(Math.max(0, dueAt - performance.now()), undefined, { signal }).catch(
          () => undefined,
        );
        if (signal.aborted) return;
        await act(dice.pick(this.#groups[name]), dice);
        this.changes[name] = (this.changes[name] ?? 0) + 1;
      }
    };
    await Promise.all([
      rewritesLarge && every("deep", 3000, (ref, { between }) => this.#deepen(ref, between(3500, 9501))),
      rewritesLarge && every("huge", 1000, (ref) => this.#change(ref)),
      every("flood", 25, (ref, { random }) => (random() < 1 / 80 ? this.#wakeAll(ref) : this.#change(ref))),
      every("failing", 10_000, (ref) => this.#wakeAll(ref)),
      every("quoting", 1000, (ref) => this.#change(ref)),
      every("revoked", 1000, (ref) => this.#change(ref)),
      this.#chosen.has("deleted") && this.#replaceVisitor(),
    ]);
  }

  /** Mends every object, gives the RoleBinding back and lets the deleted namespace go. The huge objects stay huge. */
  async reform() {
    const { deep, failing, quoting, deleted } = this.#groups;
    if (this.#chosen.has("revoked")) await grant(this.#client, tenants.revoked);
    await inParallel(deleted, (ref) => this.#patch(ref, `{"metadata":{"finalizers":null}}`));
    await inParallel(deep, (ref) => this.#change(ref, `"payload":null`));
    await inParallel([...quoting, ...failing], (ref) => this.#change(ref, `"fails":null`));
  }

  async unservedAfterReform() {
    const lists = Object.values(tenants).map((namespace) => unserved(this.#client, namespace));
    return (await Promise.all(lists)).flat();
  }

  /** Nests objects or arrays. A JSON Patch replaces the old value, where a merge patch would be merged with it. */
  async #deepen(ref, depth) {
    const [open, close] = this.#dice.deep.pick([
      ['{"a":', "}"],
      ["[", "]"],
    ]);
    const nested = `${open.repeat(depth)}${++this.#value}${close.repeat(depth)}`;
    const steps = [
      `{"op":"add","path":"/spec/payload","value":{"nested":${nested}}}`,
      `{"op":"add","path":"/spec/value","value":${this.#value}}`,
    ];
    await this.#patch(ref, `[${steps}]`, "json-patch");
  }

  /** Every run reads its namespace's settings, so one cheap write wakes all of that tenant's objects. */
  #wakeAll({ namespace }) {
    const merge = { data: { value: String(++this.#value) } };
    return this.#client.patch(ConfigMap, { namespace, name: "settings" }, { merge });
  }

  /** Deletes the namespace that the last round made, and makes another, so that what is kept for one would pile up. */
  async #replaceVisitor() {
    const last = this.#visitors.at(-1);
    if (last) await this.#client.delete(Namespace, last);
    const namespace = `visitor-${this.#visitors.length}`;
    this.#visitors.push(namespace);
    await createTenant(this.#client, namespace);
    const spec = { value: 0, callMs: this.#callMs };
    for (let at = 0; at < 10; at++)
      await this.#client.create(Gadget, { metadata: { namespace, name: `g-${at}` }, spec });
  }

  #change(ref, ...fields) {
    return this.#patch(ref, `{"spec":{${[`"value":${++this.#value}`, ...fields]}}}`);
  }

  async #patch({ namespace, name }, body, type = "merge-patch") {
    await this.#client.request(`/apis/${Gadget.apiVersion}/namespaces/${namespace}/gadgets/${name}`, {
      method: "PATCH",
      headers: {
        "content-type": `application/${type}+json`,
        accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
      },
      body,
    });
  }
}

async function inParallel(items, act) {
  const left = items.toReversed();
  const worker = async () => {
    while (left.length > 0) await act(left.pop());
  };
  await Promise.all(Array.from({ length: 8 }, worker));
}
