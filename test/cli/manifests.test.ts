import jsonPatch from "fast-json-patch";
import { defineController, defineKind } from "keelson";
import { ConfigMap, CustomResourceDefinition, Deployment, Node, Pod, Secret } from "keelson/kinds";
import { defineValidator } from "keelson/webhook";
import { expect, test } from "vitest";
import { WebApp, webapp } from "../../examples/webapp/operator.js";
import { locationAmong } from "../../src/cli/manifests/certificates.js";
import { manifestsFor } from "../../src/cli/manifests/manifests.js";
import { managerOptionsFor } from "../../src/cli/operator/settings.js";
import { complaintAbout, injections } from "../../src/webhook/certificates/inject.js";
import { operatorOf } from "./support.js";

const reconcile = () => {};

/** Lines of "account, where, resource: verbs", from the bindings and roles. */
async function granted(operator, flags = {}) {
  const objects = await manifestsFor(operatorOf(operator), flags);
  return objects
    .filter(({ kind }) => kind.endsWith("Binding"))
    .flatMap(({ metadata: { namespace }, roleRef, subjects }) => {
      const role = objects.find(
        ({ kind, metadata }) =>
          kind === roleRef.kind && metadata.name === roleRef.name && metadata.namespace === namespace,
      );
      return role.rules.flatMap(({ resources, resourceNames = "", verbs }) =>
        resources.map(
          (resource) =>
            `${subjects[0].name} ${namespace ?? "*"} ${resource}${resourceNames && `=${resourceNames}`}: ${verbs}`,
        ),
      );
    })
    .sort();
}

test("the WebApp operator gets what it declares and no more", async () => {
  expect(await granted({ resources: [WebApp], parts: [webapp] })).toEqual([
    "demo * deployments: create,delete,get,list,patch,update,watch",
    "demo * events: create,patch",
    "demo * secrets: list,watch",
    "demo * services: create,delete,get,list,patch,update,watch",
    "demo * webapps/finalizers: update",
    "demo * webapps/status: patch",
    "demo * webapps: get,list,patch,update,watch",
    "demo demo-system leases: create",
    "demo demo-system leases=demo: get,update",
  ]);
});

test("named namespaces get Roles, and only cluster-scoped kinds a ClusterRole", async () => {
  const reads = [Node, { resource: Secret, namespace: "vault" }];
  const parts = [defineController({ name: "a", for: Pod, reads, reconcile })];
  const lines = await granted({ parts }, { namespace: "ops", watch: ["one", "two"] });
  expect(lines.filter((line) => /\*|secrets|pods:/.test(line))).toEqual([
    "demo * nodes: list,watch",
    "demo one pods: get,list,patch,update,watch",
    "demo two pods: get,list,patch,update,watch",
    "demo vault secrets: list,watch",
  ]);
});

test("a controller's own account writes, and the manager only watches and asks for its token", async () => {
  const permissions = [{ resource: Pod, subresource: "log", verbs: ["get"] }];
  const parts = [
    defineController({ name: "a", for: Deployment, serviceAccount: "writer", permissions, reconcile }),
  ];
  const lines = await granted({ parts }, { namespace: "ops", leaderElection: false });
  expect(lines.filter((line) => !line.includes("events"))).toEqual([
    "demo ops deployments: list,watch",
    "demo ops serviceaccounts/token=writer: create",
    "writer ops deployments/status: patch",
    "writer ops deployments: get,patch,update",
    "writer ops pods/log: get",
  ]);
});

test("a controller and a module declare permissions in the same two shapes", async () => {
  const permissions = [
    { resource: Secret, resourceNames: ["a", "b"], verbs: ["get"] },
    { resource: Node, verbs: ["get"] },
    { apiGroups: ["parts.example.com"], resources: ["wheels"], verbs: ["delete"] },
  ];
  const parts = [defineController({ name: "a", for: Pod, permissions, reconcile })];
  for (const operator of [{ parts }, { permissions }]) {
    const lines = await granted(operator, { namespace: "ops" });
    expect(lines.filter((line) => /secrets|nodes|wheels/.test(line))).toEqual([
      "demo * nodes: get",
      "demo ops secrets=a: get",
      "demo ops secrets=b: get",
      "demo ops wheels: delete",
    ]);
  }
});

test.for([
  [{ resource: Pod, verbs: ["get"] }, "permissions must be an array"],
  [[{ resource: "pods", verbs: ["get"] }], "permissions[0].resource: expected a kind"],
  [[{ resource: Pod }], "verbs must list"],
  [[{ resource: Pod, verbs: "get" }], "verbs must list"],
  [[{ resource: Pod, verbs: ["get,list"] }], "verbs must list"],
  [[{ resource: Pod, verbs: ["GET"] }], "verbs must list"],
  [[{ resource: Pod, verbs: ["get"], subresource: "" }], "subresource must be one name"],
  [[{ resource: Pod, verbs: ["get"], resourceNames: [] }], "resourceNames must list"],
  [[{ resource: Pod, verbs: ["get"], resourceNames: [""] }], "resourceNames must list"],
  [[{ resource: Pod, resources: ["pods"], verbs: ["get"] }], 'unknown option "resource"'],
  [[{ resources: ["pods"], verbs: ["get"] }], '[""] for the core group'],
  [[{ apiGroups: ["apps/v1"], resources: ["*"], verbs: ["get"] }], "apiGroups must list"],
  [[{ apiGroups: ["apps"], resources: ["Deployment"], verbs: ["get"] }], "resources must list"],
])("a permission that would grant nothing or too much is refused: %$", ([permissions, message]) => {
  expect(() => defineController({ name: "a", for: Pod, permissions, reconcile })).toThrow(message);
});

test("what setup adds counts, and a controller that is off does not", async () => {
  const setup = (manager) => {
    manager.add(defineController({ name: "added", for: Deployment, reconcile }));
    manager.engine.start(defineController({ name: "started", for: Pod, reconcile }));
    manager.cache.informer(ConfigMap, { namespace: "settings" });
    manager.handlers.add(Node, "handler", reconcile);
  };
  const parts = [defineController({ name: "off", for: Secret, reconcile })];
  const permissions = [{ apiGroups: ["parts.example.com"], resources: ["*"], verbs: ["watch"] }];
  const lines = await granted({ parts, setup, permissions }, { enabled: ["*", "-off"] });
  const watched = lines.filter((line) => line.includes("watch")).map((line) => line.split(/:? /)[2]);
  expect(watched).toEqual(["*", "deployments", "nodes", "pods", "configmaps"]);
});

test("shards get their Leases and flags, and by namespace a watch on namespaces", async () => {
  const operator = { resources: [WebApp], parts: [webapp] };
  const flags = { shards: 8, shardBy: "namespace", replicas: 3 };
  expect((await granted(operator, flags)).filter((line) => /leases|namespaces/.test(line))).toEqual([
    "demo * namespaces: list,watch",
    "demo demo-system leases: create,delete,get,list,update,watch",
  ]);
  const { spec } = (await manifestsFor(operatorOf(operator), flags)).find(
    ({ kind }) => kind === "Deployment",
  );
  expect(spec.replicas).toBe(3);
  expect(spec.template.spec.containers[0].args).toEqual(
    expect.arrayContaining(["--shards=8", "--shard-by=namespace"]),
  );
});

test("--webhook-port moves the port that the Pod declares and the one that it serves", async () => {
  const operator = operatorOf({
    webhooks: [defineValidator({ name: "a.cli.test", for: Secret, validate() {} })],
  });
  const objects = await manifestsFor(operator, { webhookPort: 10_250 });
  const [{ args, ports }] = objects.find(({ kind }) => kind === "Deployment").spec.template.spec.containers;
  expect(args).toContain("--webhook-port=10250");
  expect(ports).toContainEqual({ name: "webhook", containerPort: 10_250 });
  await expect(manifestsFor(operator, { webhookPort: 8081 })).rejects.toThrow("Choose another");
});

test("a Pod that serves webhooks goes on answering for a moment after it is deleted", async () => {
  const podOf = async (operator) =>
    (await manifestsFor(operatorOf(operator), {})).find(({ kind }) => kind === "Deployment").spec.template
      .spec;
  const webhooks = [defineValidator({ name: "a.cli.test", for: Secret, validate() {} })];
  expect(await podOf({ webhooks })).toMatchObject({
    terminationGracePeriodSeconds: 35,
    containers: [{ lifecycle: { preStop: { sleep: { seconds: 5 } } } }],
  });
  expect((await podOf({})).containers[0].lifecycle).toBeUndefined();
});

test("--host moves the ports that the module chose, and opens none", () => {
  const options = managerOptionsFor({ name: "a", options: { metrics: { port: 1 } } }, { host: "::1" });
  expect([options.metrics, options.health]).toEqual([{ port: 1, host: "::1" }, undefined]);
});

test("secure metrics get the two reviews, and their flags keep the module's certificate", async () => {
  const reviews = ["demo * subjectaccessreviews: create", "demo * tokenreviews: create"];
  const secure = { certFile: "a", keyFile: "b" };
  const options = { metrics: { port: 1, secure } };
  expect(await granted({}, { metricsSecure: true, leaderElection: false })).toEqual(reviews);
  expect(await granted({ options }, { leaderElection: false })).toEqual(reviews);

  const secureWith = (options, flags) => managerOptionsFor({ name: "a", options }, flags).metrics.secure;
  expect(secureWith({}, { metricsPort: 1, metricsSecure: true })).toBe(true);
  expect(secureWith(options, { metricsSecure: true })).toEqual(secure);
  expect(secureWith(options, { metricsCertDir: "/c" })).toEqual({
    certFile: "/c/tls.crt",
    keyFile: "/c/tls.key",
  });
  expect(() => secureWith({}, { metricsSecure: true })).toThrow("needs --metrics-port");
});

test("--only-crds and --no-crds divide the objects between them", async () => {
  const print = (flags) => manifestsFor(operatorOf({ resources: [WebApp], parts: [webapp] }), flags);
  const [crds, rest] = [await print({ onlyCrds: true }), await print({ crds: false })];
  expect(crds).toMatchObject([{ kind: "CustomResourceDefinition" }]);
  expect(new Set([...crds, ...rest])).toEqual(new Set(await print({})));
});

test.for([
  ["ops", ["demo-webhooks.ops", "a-demo-webhooks.ops"], ["demo-webhooks"], undefined],
  ["ops", ["other", "demo-webhooks.demo-system"], ["demo-webhooks"], undefined],
  ["ops", ["a-demo-webhooks.demo-system-b"], ["a-demo-webhooks-b"], "a-demo-webhooks-b"],
  ["ops", ["a-demo-webhooks.x-b"], ["a-demo-webhooks-b", "a-demo-webhooks"], undefined],
  ["demo-system-2", ["demo-webhooks.demo-system-2"], ["demo-webhooks", "demo-webhooks-2"], undefined],
])(
  "in %s, an operator that may write the Secrets %j serves %j",
  ([namespace, secrets, services, renamed]) => {
    const { hosts, renaming } = locationAmong(secrets, { name: "demo", namespace });
    expect([hosts, renaming?.to]).toEqual([services.map((each) => `${each}.${namespace}.svc`), renamed]);
  },
);

test("a CRD follows its renamed Service, and one that names another Service is reported", () => {
  const hosts = ["a-demo-webhooks.ops.svc"];
  const renaming = { from: "demo-webhooks", to: "a-demo-webhooks" };
  const naming = (name) => ({
    kind: CustomResourceDefinition,
    name: "things.a.test",
    object: { spec: { conversion: { webhook: { clientConfig: { service: { name, namespace: "ops" } } } } } },
  });
  const crd = naming("demo-webhooks");
  expect(complaintAbout(crd, hosts, renaming)).toContain(
    "Pointing the CustomResourceDefinition things.a.test at",
  );
  jsonPatch.applyPatch(crd.object, injections(crd, "CA", renaming), true);
  expect(crd.object.spec.conversion.webhook.clientConfig).toEqual({
    caBundle: btoa("CA"),
    service: { name: "a-demo-webhooks", namespace: "ops" },
  });
  expect([injections(crd, "CA", renaming), complaintAbout(crd, hosts, renaming)]).toEqual([[], undefined]);
  expect(complaintAbout(naming("other"), hosts, renaming)).toContain("will fail, as it names other.ops.svc");
});

test("the order of declarations does not change the output", async () => {
  const one = defineController({ name: "one", for: Pod, reads: [Secret, ConfigMap], reconcile });
  const two = defineController({ name: "two", for: Deployment, owns: [Secret], reconcile });
  const print = async (parts) => JSON.stringify(await manifestsFor(operatorOf({ parts }), {}));
  expect(await print([one, two])).toBe(await print([two, one]));
});

test("what cannot be known or would be unsafe is refused", async () => {
  const forKind = (extra) => ({
    parts: [
      defineController({
        name: "a",
        for: defineKind({ apiVersion: "a.io/v1", kind: "Mouse", ...extra }),
        reconcile,
      }),
    ],
  });
  await expect(granted(forKind({}))).rejects.toThrow(/a\.io\/v1 Mouse, whose plural .* Give defineKind/);
  await expect(granted(forKind({ plural: "mice" }), { namespace: "ops" })).rejects.toThrow(/whose scope/);
  await expect(granted({}, { leaderElection: false, replicas: 2 })).rejects.toThrow(/would fight/);
  await expect(granted({ setup: ({ client }) => client.list(Pod) })).rejects.toThrow(/setup must not call/);
});

test("a fleet's rights and CRDs are divided between home and its members", async () => {
  const permissions = [{ resource: Pod, subresource: "log", verbs: ["get"] }];
  const parts = [
    defineController({
      name: "hub",
      for: ConfigMap,
      fleet: { owns: [Deployment], reads: [Node], permissions },
      reconcile,
    }),
    defineController({
      name: "there",
      for: WebApp,
      runsIn: "fleet",
      home: { reads: [Pod], permissions },
      reconcile,
    }),
  ];
  const fleet = { secrets: { namespace: "clusters", labels: "a=b" }, namespace: "apps" };
  const operator = { parts, resources: [WebApp], options: { fleet } };
  const flags = { namespace: "ops", leaderElection: false };
  expect(await granted(operator, flags)).toEqual([
    "demo * namespaces=kube-system: get",
    "demo clusters secrets: list,watch",
    "demo ops configmaps/status: patch",
    "demo ops configmaps: get,list,patch,update,watch",
    "demo ops events: create,patch",
    "demo ops pods/log: get",
    "demo ops pods: list,watch",
  ]);
  expect(await granted(operator, { ...flags, member: true })).toEqual([
    "demo-member * customresourcedefinitions=webapps.example.com: get",
    "demo-member * nodes: list,watch",
    "demo-member apps deployments: create,delete,get,list,patch,update,watch",
    "demo-member apps events: create,patch",
    "demo-member apps pods/log: get",
    "demo-member apps webapps/status: patch",
    "demo-member apps webapps: get,list,patch,update,watch",
  ]);
  const named = { ...operator, options: { fleet: { ...fleet, home: "hub" } } };
  expect((await granted(named, flags)).join()).not.toContain("kube-system");

  const kinds = async (member) =>
    (await manifestsFor(operatorOf(operator), { member })).map(({ kind }) => kind);
  expect(await kinds(false)).not.toContain("CustomResourceDefinition");
  expect((await kinds(true)).join()).toBe(
    "Namespace,CustomResourceDefinition,ServiceAccount,ClusterRole,ClusterRoleBinding,Role,RoleBinding",
  );
  await expect(manifestsFor(operatorOf({}), { member: true })).rejects.toThrow("with a fleet");
  for (const part of parts) {
    await expect(manifestsFor(operatorOf({ resources: [WebApp], parts: [part] }), {})).rejects.toThrow(
      /works in other clusters.*export const managerOptions/,
    );
  }
});
