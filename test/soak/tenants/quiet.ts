import { setTimeout } from "node:timers/promises";
import { createTenant } from "./access.js";
import { Gadget, machineNow } from "./operator.js";

const namespace = "tenant-quiet";
const objects = 50;
const changesPerSecond = 25;

/**
 * The tenant that does nothing wrong, and times how it is served.
 *
 * Its changes come at random moments, and none waits for an earlier one, so a stall shows in every sample that falls
 * within it. One watch gives both the tenant's own change and the operator's write. A sample has these times:
 *   - `total`, from just before the change is sent until the watch gives the status that the operator wrote for it.
 *   - `control`, from the same moment until the watch gives the change itself. The operator has no part in that.
 *   - `wait`, from the end of `control` until the run begins. The operator may hear first, which counts as 0.
 *   - `call`, the run's call to its outside service.
 *   - `write`, from the end of the call to the end of `total`.
 */
export class QuietTenant {
  #client;
  #dice;
  #changes = 0;
  /** The samples whose write has not been seen. */
  #open = new Set();
  #stop = new AbortController();
  #watchError;

  static async start(client, dice, callMs) {
    const tenant = new QuietTenant();
    tenant.#client = client;
    tenant.#dice = dice;
    await createTenant(client, namespace);
    for (let at = 0; at < objects; at++)
      await client.create(Gadget, { metadata: { namespace, name: `g-${at}` }, spec: { value: 0, callMs } });
    tenant.#watch().catch((error) => (tenant.#watchError = error));
    return tenant;
  }

  /** Makes that many changes. Each sample that it gives has its times once `unanswered` is empty. */
  async change(count) {
    const samples = [];
    const requests = [];
    for (let dueAt = machineNow(); samples.length < count;) {
      dueAt += (-Math.log(1 - this.#dice.random()) * 1000) / changesPerSecond;
      await setTimeout(Math.max(0, dueAt - machineNow()));
      const value = ++this.#changes;
      const sample = { name: `g-${value % objects}`, value, sentAt: machineNow() };
      samples.push(sample);
      this.#open.add(sample);
      const request = this.#client.patch(
        Gadget,
        { namespace, name: sample.name },
        { merge: { spec: { value } } },
      );
      requests.push(request.catch((error) => error));
    }
    const refusal = (await Promise.all(requests)).find((reply) => reply instanceof Error);
    if (refusal) throw refusal;
    return samples;
  }

  unanswered() {
    if (this.#watchError) throw this.#watchError;
    return [...this.#open].map(({ name, value }) => `${namespace}/${name} has no write for change ${value}`);
  }

  async #watch() {
    const options = { namespace, resourceVersion: "0", signal: this.#stop.signal };
    for await (const { object } of this.#client.watch(Gadget, options)) {
      const now = machineNow();
      const { metadata, spec, status } = object;
      for (const sample of this.#open) {
        if (sample.name !== metadata.name) continue;
        if (sample.value === spec.value) sample.seen ??= { at: now, generation: metadata.generation };
        // One run may answer several changes.
        if (!(status?.observedGeneration >= sample.seen?.generation)) continue;
        this.#open.delete(sample);
        sample.total = now - sample.sentAt;
        sample.control = sample.seen.at - sample.sentAt;
        sample.wait = Math.max(0, status.beganAt - sample.seen.at);
        sample.call = status.calledMs;
        sample.write = now - status.beganAt - status.calledMs;
      }
    }
    throw new Error("The server ended the quiet tenant's watch.");
  }

  [Symbol.dispose]() {
    this.#stop.abort();
  }
}
