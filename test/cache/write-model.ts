import { Cache, Client } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { ManualClock } from "../support/manual-clock.js";

export const namespace = "test";
const isSelected = (object) => object?.metadata.labels.selected === "yes";

/** The history of a few objects, and one real informer that is fed it by hand, as late as a test likes. */
export class WriteModel {
  clock = new ManualClock();
  /** Each change: its version, the object before and after, and whether we made it and heard so. */
  history = [];
  /** For each name, the version of our last write that has ended. */
  floors = new Map();
  #delivered = 0;
  #replies = [];
  #pendingList;
  #observe;

  constructor() {
    const client = new Client({ clock: this.clock });
    client.observeWrites = (observer) => {
      this.#observe = observer;
      return () => undefined;
    };
    client.pages = (_, { fields }) => this.#pages(fields?.replace("metadata.name=", ""));
    this.cache = new Cache(client, { autoStart: false });
    this.informer = this.cache.informer(ConfigMap, { namespace, labels: "selected=yes" });
    [this.member] = this.informer.members;
  }

  /** Versions start just short of a third digit, where text order and number order part. */
  get version() {
    return 95 + this.history.length;
  }

  /** What the informer should show for a name at a version. */
  viewAt(name, version) {
    const object = this.#stateAt(name, version);
    return isSelected(object) ? object : undefined;
  }

  /** `by` is "them", or how our write is answered: "reply", "late" or "lost". */
  write({ verb, name, selected, by }) {
    const exists = (each) => this.#stateAt(each, this.version);
    const targets = verb === "deleteCollection" ? this.#names().filter(exists) : [name];
    if (verb === "delete" && !exists(name)) return;
    const isNamed = verb !== "deleteCollection" && (verb !== "create" || exists(name));
    const write = { ...ConfigMap, verb, namespace, name: isNamed ? name : undefined };
    const settle = by === "them" ? undefined : this.#observe(write);
    const isHeard = Boolean(settle) && by !== "lost" && verb !== "deleteCollection";
    const changes = targets.map((each) => this.#change(each, verb.startsWith("delete"), selected, isHeard));
    if (!settle) return;

    const reply = () => {
      const [{ before, after } = {}] = changes;
      if (!isHeard) settle({ type: "unknown" });
      else
        settle(
          after
            ? { type: "stored", object: structuredClone(after) }
            : { type: "deleted", uid: before.metadata.uid },
        );
      for (const change of changes) {
        this.floors.set(change.name, Math.max(change.version, this.floors.get(change.name) ?? 0));
      }
    };
    if (by === "late") this.#replies.push(reply);
    else reply();
  }

  reply(count = 1) {
    for (const reply of this.#replies.splice(0, count)) reply();
  }

  deliver(count) {
    if (this.#pendingList) return;
    for (const { before, after, version } of this.history.slice(this.#delivered, this.#delivered + count)) {
      this.#delivered++;
      if (isSelected(after))
        this.member.change(isSelected(before) ? "MODIFIED" : "ADDED", structuredClone(after));
      else if (isSelected(before)) {
        const metadata = { ...before.metadata, resourceVersion: String(version) };
        this.member.change("DELETED", structuredClone({ ...before, metadata }));
      }
    }
  }

  bookmark() {
    if (!this.#pendingList) this.member.progress(String(95 + this.#delivered));
  }

  async beginList() {
    const listing = await this.member.beginList();
    for (const object of this.#selected()) listing.add(object);
    this.#pendingList = { listing, version: this.version };
  }

  endList() {
    if (!this.#pendingList) return;
    const { listing, version } = this.#pendingList;
    this.#pendingList = undefined;
    this.#delivered = version - 95;
    listing.commit(String(version));
  }

  #change(name, isDelete, selected, isHeard) {
    const before = this.#stateAt(name, this.version);
    const version = this.version + 1;
    const uid = before?.metadata.uid ?? `uid-${version}`;
    const metadata = {
      namespace,
      name,
      uid,
      resourceVersion: String(version),
      labels: { selected: selected ? "yes" : "no" },
    };
    const after = isDelete ? undefined : { apiVersion: "v1", kind: "ConfigMap", metadata };
    this.history.push({ name, version, before, after, isHeard });
    return this.history.at(-1);
  }

  #names() {
    return [...new Set(this.history.map(({ name }) => name))];
  }

  #stateAt(name, version) {
    return this.history.findLast((change) => change.name === name && change.version <= version)?.after;
  }

  #selected() {
    return structuredClone(this.#names().flatMap((name) => this.viewAt(name, this.version) ?? []));
  }

  /** The answer is fixed at once and arrives later, so that writes and events can come between. */
  async *#pages(name) {
    const items = this.#selected().filter(({ metadata }) => !name || metadata.name === name);
    const resourceVersion = String(this.version);
    await new Promise((resolve) => this.clock.after(2, resolve));
    yield { items, resourceVersion };
  }
}
