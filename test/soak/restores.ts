import { Secret } from "keelson/kinds";
import { lookedAt, machineMs } from "./operator.js";

/**
 * The times during which etcd was being rolled back, and the one duplicate that they excuse.
 *   1. A key is deleted after the snapshot, and a run rightly finds none.
 *   2. etcd is restored, and the key is back.
 *   3. The run's create reaches the restored server.
 * A run that looked once the restored server was ready has no such excuse.
 */
export class Restores {
  excused = 0;
  #spans = [];

  async during(rollBack) {
    const from = machineMs();
    await rollBack();
    this.#spans.push({ from, to: machineMs() });
  }

  /** One line for each, on the clock by which a key says when it was looked for. */
  describe() {
    return this.#spans.map(({ from, to }) => `etcd was rolled back from ${from} to ${to}`);
  }

  /** Counts and deletes those duplicates. The key that came back was looked for before the same rollback. */
  async clearDuplicates(client) {
    if (this.#spans.length === 0) return;
    const keys = (await client.list(Secret, { namespace: "default" })).map(({ metadata }) => ({
      name: metadata.name,
      owner: metadata.ownerReferences?.[0].uid,
      at: Number(metadata.annotations?.[lookedAt]),
    }));
    for (const { from, to } of this.#spans) {
      const holders = new Set(keys.filter(({ at }) => at < from).map(({ owner }) => owner));
      for (const { name, owner, at } of keys)
        if (from <= at && at <= to && holders.has(owner) && (await client.delete(Secret, name)))
          this.excused++;
    }
  }
}
