import { setTimeout } from "node:timers/promises";
import { ApiError, ConnectionError } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { Widget } from "./operator.js";

/** Plays the users and rival tools of a busy cluster. */
export class Churn {
  changes = 0;
  #client;
  #objects;
  #dice;

  constructor(client, objects, dice) {
    this.#client = client;
    this.#objects = objects;
    this.#dice = dice;
  }

  /** Creates the Widgets that are absent. */
  async fill() {
    const present = new Set(
      (await this.#client.list(Widget, { metadataOnly: true })).map(({ metadata }) => metadata.name),
    );
    const absent = Array.from({ length: this.#objects }, (_, at) => `widget-${at}`).filter(
      (name) => !present.has(name),
    );
    const worker = async () => {
      while (absent.length > 0) await this.#create(absent.pop());
    };
    await Promise.all(Array.from({ length: 8 }, worker));
  }

  run(signal) {
    return this.#repeat(signal, () => this.#change());
  }

  /** Gives Widgets a third part, which no other change does, so that the replicas have outside things to make. */
  provokeCreates(signal) {
    const widget = () => `widget-${this.#dice.between(0, this.#objects)}`;
    return this.#repeat(signal, () =>
      this.#client.patch(Widget, widget(), { merge: { spec: { parts: 3 } } }),
    );
  }

  async #repeat(signal, change) {
    while (!signal.aborted) {
      try {
        await change();
        this.changes++;
      } catch (error) {
        // The server is often down, and the object often gone.
        if (!(error instanceof ApiError || error instanceof ConnectionError)) throw error;
      }
      await setTimeout(80);
    }
  }

  #change() {
    const { pick, between } = this.#dice;
    const client = this.#client;
    const name = `widget-${between(0, this.#objects)}`;
    const value = String(between(0, 1e9));
    const source = `source-${between(0, this.#objects / 5)}`;
    return pick([
      () => client.patch(Widget, name, { merge: { spec: { value } } }),
      () => client.patch(Widget, name, { merge: { spec: { parts: between(0, 3), source } } }),
      () => client.delete(Widget, name),
      () => this.#create(name),
      async () => {
        await client.delete(Widget, name);
        await setTimeout(between(0, 200));
        await this.#create(name);
      },
      () => client.delete(ConfigMap, `${name}-part-0`),
      () => client.patch(ConfigMap, `${name}-part-0`, { merge: { data: { value } } }),
      async () => client.delete(Secret, (await client.get(Widget, name))?.status?.key ?? "none"),
      () =>
        client.apply(ConfigMap, { metadata: { name: source }, data: { value } }, { fieldManager: "churn" }),
      () => client.delete(ConfigMap, source),
    ])();
  }

  #create(name) {
    const { between } = this.#dice;
    const spec = { value: "first", parts: between(0, 3), source: `source-${between(0, this.#objects / 5)}` };
    return this.#client.create(Widget, { metadata: { name }, spec });
  }
}
