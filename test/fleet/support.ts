import { readFile } from "node:fs/promises";
import { defineController } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { startRelay } from "keelson/testing";
import { expect, onTestFinished } from "vitest";
import { systemClock } from "../../src/core/clock.js";
import { stage, valueOf } from "../support/stage.js";

/**
 * A stage with a fleet on the one shared API server. Each member is a relay of its own, and keeps its objects in a
 * namespace of its own, which the member's label `ns` names.
 */
export async function fleetStage(cluster, names = ["a", "b"]) {
  const s = await stage(cluster);
  const members = {};
  for (const name of names) {
    const [relay, namespace] = await Promise.all([startRelay(cluster.config), cluster.namespace()]);
    onTestFinished(() => relay.stop());
    const kubeconfig = await readFile(relay.kubeconfigPath, "utf8");
    const ref = (child) => ({ namespace, name: child });
    members[name] = {
      relay,
      namespace,
      ref,
      kubeconfig,
      join: (labels = {}, text = kubeconfig) =>
        s.client.apply(
          Secret,
          {
            metadata: { name, labels: { fleet: "yes", ns: namespace, ...labels } },
            stringData: { kubeconfig: text },
          },
          { fieldManager: "test" },
        ),
      leave: () => s.delete(Secret, name),
      value: async (child = "x") => valueOf(await s.get(Secret, ref(child))),
      secrets: async () => (await s.client.list(Secret, { namespace })).map(({ metadata }) => metadata.name),
    };
  }
  const fleet = {
    secrets: { namespace: s.namespace, labels: "fleet=yes" },
    namespace: Object.values(members).map(({ namespace }) => namespace),
  };
  let manager;
  let isHasty = false;
  // Only a test that brings an outage about shortens the probe's deadline, which a busy machine could miss.
  const after = (ms, callback) => systemClock.after(isHasty && ms === 5000 ? 500 : ms, callback);
  return Object.assign(s, members, {
    joinAll: () => Promise.all(Object.values(members).map((member) => member.join())),
    running: () => manager,
    /** Starts a manager in place of the last, with controllers for ConfigMaps. */
    async run(definitions, { fleet: more, ...options } = {}) {
      await manager?.stop();
      manager = s.newManager({ clock: { ...systemClock, after }, fleet: { ...fleet, ...more }, ...options });
      for (const each of [definitions].flat())
        manager.add(defineController({ name: "test", for: ConfigMap, ...each }));
      await manager.start();
      return manager;
    },
    fleet,
    /** Drops a member's packets, and waits until the operator knows. The function that it gives ends the outage. */
    async cutOff(name) {
      isHasty = true;
      const heal = members[name].relay.blackHole();
      const { link } = manager.fleet.get(`${s.namespace}/${name}`);
      await expect.poll(() => (link.doubt(), link.health)).toBe("unreachable");
      return heal;
    },
    /** Until no run is under way or due. */
    quiet: () =>
      expect
        .poll(() => manager.loops.every(({ woken, queue }) => woken.length + queue.stats.running.size === 0))
        .toBe(true),
  });
}
