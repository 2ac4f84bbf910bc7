import { Client, defineController, Manager } from "keelson";
import { ClusterRole, ClusterRoleBinding, ConfigMap, Role, RoleBinding, ServiceAccount } from "keelson/kinds";
import { expect, onTestFinished } from "vitest";
import { openSite } from "../../src/testing/sandbox/site.js";
import { useCluster } from "../support/cluster.js";
import { recordingLogger } from "../support/recording-logger.js";

export { deferred, whenAborted } from "../../src/core/async.js";

/** Tries often, and is not lost however slow the machine is. */
export const sturdyLease = { leaseMs: 600_000, renewDeadlineMs: 300_000, retryMs: 100 };

/** The shared cluster. `stage()` gives a test a sandbox's namespace, client and relay, and any number of managers. */
export function useStage() {
  const cluster = useCluster();

  async function stage() {
    const site = await openSite(cluster);
    const { client, namespace, relay } = site;
    const logger = recordingLogger();
    const managers = [];
    onTestFinished(async () => {
      relay.heal();
      await Promise.allSettled(managers.map((manager) => manager.stop()));
      await site.close();
    });
    const newManager = (options = {}) => {
      const manager = new Manager({ config: relay.config, namespace, logger, ...options });
      managers.push(manager);
      return manager;
    };
    return {
      namespace,
      client,
      relay,
      logger,
      newManager,
      /** A config that goes around the relay. */
      direct: { ...cluster.config, namespace },
      async started(options = {}) {
        const manager = newManager(options);
        await manager.start();
        return manager;
      },
      put: (name, data = {}, within = namespace) =>
        client.apply(ConfigMap, { metadata: { name, namespace: within }, data }, { fieldManager: "test" }),
      remove: (name) => client.delete(ConfigMap, { namespace, name }),
      watches: (resource) => relay.openWatches({ resource, namespace }).length,
      /** A config with no rights but those that `grant` gives the account. */
      async account(name) {
        const metadata = { namespace, name };
        await client.create(ServiceAccount, { metadata });
        const reply = await client.create(ServiceAccount, { metadata, spec: {} }, { subresource: "token" });
        return { ...relay.config, user: { token: reply.status.token } };
      },
      /** `within: null` grants across the cluster. */
      async grant(name, rule, within = namespace) {
        const [role, binding] = within ? [Role, RoleBinding] : [ClusterRole, ClusterRoleBinding];
        const metadata = { generateName: `${name}-`, ...(within && { namespace: within }) };
        const made = await client.create(role, { metadata, rules: [{ apiGroups: [""], ...rule }] });
        await client.create(binding, {
          metadata,
          roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: role.kind, name: made.metadata.name },
          subjects: [{ kind: "ServiceAccount", name, namespace }],
        });
      },
      ownClient(options = {}) {
        const own = new Client({ config: relay.config, logger, ...options });
        onTestFinished(() => own.close());
        return own;
      },
    };
  }
  return { cluster, stage };
}

/** A ConfigMap controller that notes the name of each object it runs for. */
export function recorder(name, { reconcile, ...options } = {}) {
  const seen = [];
  const controller = defineController({
    name,
    for: ConfigMap,
    ...options,
    reconcile(object, ctx) {
      seen.push(object.metadata.name);
      return reconcile?.(object, ctx);
    },
  });
  return { controller, seen, sees: (key) => expect.poll(() => seen).toContain(key) };
}

/** A source that yields nothing, and throws what the promise resolves to. */
export function failsWith(promise) {
  return () => ({ [Symbol.asyncIterator]: () => ({ next: async () => Promise.reject(await promise) }) });
}

/** Lets a test ask whether a promise has settled yet. */
export function track(promise) {
  const state = { settled: false, promise };
  const settle = () => (state.settled = true);
  promise.then(settle, settle);
  return state;
}
