import { Client, defineController, Manager } from "keelson";
import {
  ClusterRole,
  ClusterRoleBinding,
  ConfigMap,
  Role,
  RoleBinding,
  Secret,
  ServiceAccount,
} from "keelson/kinds";
import { expect, onTestFinished } from "vitest";
import { deferred } from "../../src/core/async.js";
import { operatorBusy } from "../../src/testing/sandbox/busy.js";
import { Operator } from "../../src/testing/sandbox/operator.js";
import { cachesBusy, findBusy } from "../../src/testing/sandbox/settle.js";
import { openSite } from "../../src/testing/sandbox/site.js";
import { recordingLogger } from "./recording-logger.js";

const gates = [];

/** Holds whatever calls `pass` until the test opens it, or its stage closes. */
export function gate() {
  const [reached, opened] = [deferred(), deferred()];
  gates.push(opened);
  return {
    reached: reached.promise,
    open: () => opened.resolve(),
    pass() {
      reached.resolve();
      return opened.promise;
    },
  };
}

export const child = (name, value = "", metadata = {}) => ({
  metadata: { name, ...metadata },
  data: { value: btoa(value) },
});
export const valueOf = (secret) => secret && atob(secret.data?.value ?? "");
export const namesOf = (objects) => objects.map(({ metadata }) => metadata.name);

/**
 * The parts of a sandbox (a namespace, a client and a relay), with every start and stop in the test's hands.
 * `start` runs the one operator that `settle` waits for, in which ConfigMaps are reconciled and own Secrets by
 * default. `newManager` makes any number of plain managers. All of them are stopped when the test ends.
 */
export async function stage(cluster) {
  const site = await openSite(cluster);
  const { client, journal, namespace, relay } = site;
  const ref = (name) => (typeof name === "string" ? { namespace, name } : name);
  const managers = [];
  let operator;
  // The garbage collector is not waited for, as it is not told of our kinds.
  const scene = { client, journal, hasControllerManager: false, operator: () => operator };
  // Unlike a sandbox's `settle`, this never gives up on a key that fails or fights, which tests here bring about.
  const untilNone = (reasons) =>
    expect.poll(async () => (await reasons()).map(({ text }) => text)).toEqual([]);
  const close = async () => {
    for (const opened of gates.splice(0)) opened.resolve();
    relay.heal();
    await Promise.allSettled(managers.map((manager) => manager.stop()));
    await s.stop();
    await site.close();
  };
  onTestFinished(close);

  const s = {
    client,
    namespace,
    relay,
    ref,
    close,
    log: recordingLogger(),
    /** The name and causes of each call of a `reconcile`. */
    runs: [],
    get manager() {
      return operator.manager;
    },

    /** Takes controllers, or options for `defineController`. */
    async start(given, options = {}) {
      await s.stop();
      const controllers = [given].flat().map((each) => (each.definition ? each : recorded(each, s.runs)));
      operator = new Operator(site, { controllers, manager: options, logger: s.log });
      const { manager } = operator;
      operator.start();
      await manager.start();
      await expect.poll(() => manager.loops.every(({ tenures }) => tenures.size > 0)).toBe(true);
      // After a paged list the watch is a request of its own, which must not be counted among a test's.
      const isWatching = ({ health }) => health.state === "watching";
      await expect.poll(() => manager.cache.sharedInformers.every(isWatching)).toBe(true);
    },
    stop: async () => operator?.stop(),

    /** A manager that goes through the relay and logs to `log`. It is not yet started. */
    newManager(options = {}) {
      const manager = new Manager({ config: relay.config, namespace, logger: s.log, ...options });
      managers.push(manager);
      return manager;
    },
    async started(options = {}) {
      const manager = s.newManager(options);
      await manager.start();
      return manager;
    },
    /** A client that goes through the relay, for a test that hands a manager its own. */
    ownClient(options = {}) {
      const own = new Client({ config: relay.config, logger: s.log, ...options });
      onTestFinished(() => own.close());
      return own;
    },
    /** A config that goes around the relay. */
    direct: { ...cluster.config, namespace },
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

    /** Until no run is under way or due, whether or not events are being held back. */
    idle: () => untilNone(() => operatorBusy(operator, journal)),
    /** Until every cache equals the server. Each event so far has then woken whatever it was going to. */
    caughtUp: () => untilNone(() => cachesBusy(s.manager.cache.sharedInformers, scene)),
    /** Until both hold at once, after which only a timer or a new change can cause a run. */
    settle: () => untilNone(() => findBusy(scene)),
    /** Settles, and forgets the runs and requests so far. */
    async reset() {
      await s.settle();
      s.runs.length = 0;
      relay.clearRequests();
    },

    /** The relay's record of writes, Events aside, as in `patch things/a/status`. Each retry counts. */
    writes: () =>
      relay
        .writes({ when: ({ resource }) => resource !== "events" })
        .map(
          ({ verb, resource, name, subresource }) =>
            `${verb} ${[resource, name, subresource].filter(Boolean).join("/")}`,
        ),
    ran: () => s.runs.map(({ name }) => name),
    watches: (resource) => relay.openWatches({ resource, namespace }).length,

    // These go straight to the server, as another party's would.
    create: (kind, { metadata, ...rest }) =>
      client.create(kind, { ...rest, metadata: { namespace, ...metadata } }),
    parent: (name, data = {}, metadata = {}) =>
      s.create(ConfigMap, { metadata: { name, ...metadata }, data }),
    /** Creates or changes a ConfigMap. */
    put: (name, data = {}, within = namespace) =>
      client.apply(ConfigMap, { metadata: { name, namespace: within }, data }, { fieldManager: "test" }),
    remove: (name) => s.delete(ConfigMap, name),
    secret: (...parts) => s.create(Secret, child(...parts)),
    get: (kind, name) => client.get(kind, ref(name)),
    edit: (kind, name, merge, options) =>
      client.patch(kind, ref(name), { merge }, { fieldManager: "other", ...options }),
    delete: (kind, name, options) => client.delete(kind, ref(name), options),
    setSecret: (name, value) => s.edit(Secret, name, { data: { value: btoa(value) } }),
    value: async (name) => valueOf(await s.get(Secret, name)),
    secrets: async () => namesOf(await client.list(Secret, { namespace })),
    /** Changes an object in a way that means nothing, so that it is reconciled. */
    poke: (name, kind = ConfigMap) =>
      s.edit(kind, name, { metadata: { annotations: { poke: String(++pokes) } } }),
  };
  let pokes = 0;
  return s;
}

function recorded({ reconcile = () => undefined, ...options }, runs) {
  return defineController({
    name: "test",
    for: ConfigMap,
    ...(!options.reads && !options.watches && { owns: [Secret] }),
    ...options,
    reconcile(object, ctx) {
      runs.push({ name: object.metadata.name, causes: ctx.causes });
      return reconcile(object, ctx);
    },
  });
}
