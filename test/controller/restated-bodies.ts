// A seeded game that holds keelson's verdict, that an apply would change nothing, against the server's own.
import fc from "fast-check";
import { ConflictError, defineKind, InvalidError } from "keelson";
import { ConfigMap, Deployment, NetworkPolicy, RoleBinding, Service, StatefulSet } from "keelson/kinds";
import { expect } from "vitest";
import { settledEntry } from "../../src/controller/children/earlier-apply.js";
import { FieldSet } from "../../src/controller/children/field-set.js";
import { restates } from "../../src/controller/children/restates.js";
import { asJson } from "../../src/core/json-encoding.js";

const group = "restated.controller.test";
const Widget = defineKind({
  apiVersion: `${group}/v1`,
  kind: "Widget",
  plural: "widgets",
  scope: "Namespaced",
});
const text = { type: "string" };
const object = (properties, rest = {}) => ({ type: "object", properties, ...rest });
const port = object({ port: { type: "integer" }, protocol: { ...text, default: "TCP" }, name: text });
const spec = object({
  size: { ...text, default: "small" },
  note: { ...text, nullable: true },
  on: { type: "boolean" },
  map: { type: "object", additionalProperties: text },
  whole: { type: "object", additionalProperties: text, "x-kubernetes-map-type": "atomic" },
  set: { type: "array", items: text, "x-kubernetes-list-type": "set" },
  list: { type: "array", items: port },
  ports: {
    type: "array",
    items: { ...port, required: ["port"] },
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["port", "protocol"],
  },
  free: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
});
export const widgetCrd = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `widgets.${group}` },
  spec: {
    group,
    scope: "Namespaced",
    names: { kind: "Widget", plural: "widgets" },
    versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: object({ spec }) } }],
  },
};

// A body is a function of `pick`, which chooses one of its arguments. It makes the same number of choices every time.
const no = undefined;
const map = (pick) => pick(no, {}, null, { a: "1" }, { a: "2" }, { a: "1", b: "" }, { a: "1", b: null });
const some = (pick, a, b) => pick(no, [], [a], [b], [a, b], [b, a]);
const flag = (pick) => pick(no, null, false, true);
const amounts = (pick) => pick(no, {}, { cpu: pick(0.5, "500m", "1000m", 1, "1") }, { memory: "1024Mi" });
const ports = (pick, key) =>
  some(
    pick,
    { [key]: 53, name: "a", protocol: pick(no, "TCP", "SCTP") },
    { [key]: 53, name: "b", protocol: "UDP" },
  );
const selector = { matchLabels: { app: "a" } };
const template = (pick) => ({
  metadata: { labels: { app: "a" }, annotations: map(pick) },
  spec: {
    nodeSelector: map(pick),
    hostPID: flag(pick),
    automountServiceAccountToken: flag(pick),
    securityContext: pick(no, {}, { runAsUser: 0 }),
    tolerations: some(pick, { key: "a", operator: "Exists" }, { key: "b", value: pick(no, "", "1") }),
    imagePullSecrets: some(pick, { name: "a" }, { name: "b" }),
    volumes: some(
      pick,
      { name: "a", emptyDir: pick({}, { sizeLimit: "1024Mi" }) },
      { name: "b", secret: { secretName: "b" } },
    ),
    containers: [
      {
        name: "app",
        image: pick("a:1", "a:2"),
        args: some(pick, "a", "b"),
        ports: ports(pick, "containerPort"),
        resources: pick(no, {}, { limits: amounts(pick) }),
        env: some(
          pick,
          { name: "A", value: pick(no, "", "1") },
          {
            name: "B",
            valueFrom: {
              fieldRef: { apiVersion: pick(no, "v1"), fieldPath: pick("metadata.name", "spec.nodeName") },
            },
          },
        ),
      },
    ],
  },
});

export const games = [
  [ConfigMap, (pick) => ({ data: map(pick), binaryData: pick(no, {}, { c: "YQ==" }) })],
  [
    Deployment,
    (pick) => ({
      spec: {
        replicas: 0,
        selector,
        minReadySeconds: pick(no, 0, 1),
        strategy: pick(no, {}, { type: "RollingUpdate" }, { rollingUpdate: { maxSurge: pick(1, "25%") } }),
        template: template(pick),
      },
    }),
  ],
  [
    StatefulSet,
    (pick) => ({
      spec: {
        replicas: 0,
        selector,
        template: { metadata: { labels: { app: "a" } }, spec: { containers: [{ name: "a", image: "a" }] } },
        volumeClaimTemplates: [
          {
            metadata: { name: "data", labels: map(pick) },
            spec: {
              accessModes: ["ReadWriteOnce"],
              volumeMode: pick(no, "Filesystem", "Block"),
              resources: { requests: { storage: pick("1Gi", "1024Mi", "2Gi") } },
            },
          },
        ],
      },
    }),
  ],
  [
    Service,
    (pick) => ({
      spec: {
        clusterIP: "None",
        selector: map(pick),
        publishNotReadyAddresses: flag(pick),
        ports: ports(pick, "port"),
      },
    }),
  ],
  [
    RoleBinding,
    (pick) => ({
      roleRef: { kind: "Role", name: "a", apiGroup: pick(no, "rbac.authorization.k8s.io") },
      subjects: some(
        pick,
        { kind: pick("User", "ServiceAccount"), name: "a", apiGroup: pick(no, "") },
        { kind: "Group", name: "b" },
      ),
    }),
  ],
  [
    NetworkPolicy,
    (pick) => ({
      spec: {
        podSelector: pick({}, { matchLabels: map(pick) }),
        ingress: some(pick, {}, { ports: [{ port: 53, protocol: pick(no, "TCP", "UDP") }] }),
      },
    }),
  ],
  [
    Widget,
    (pick) => ({
      spec: {
        size: pick(no, "small", "large"),
        note: pick(no, null, "", "a"),
        on: pick(no, false, true),
        map: pick(no, {}, { a: "1" }, { a: "1", b: "" }),
        whole: pick(no, {}, { a: "1" }, { a: "1", b: "" }),
        set: some(pick, "a", "<b>"),
        list: ports(pick, "port"),
        ports: ports(pick, "port"),
        free: pick(no, {}, { a: { b: pick(1, [], [1], {}, null) } }),
      },
    }),
  ],
];

const fieldManager = "keelson/test/owner";
const choice = fc.noBias(fc.nat(839));
const changes = fc.array(fc.tuple(choice, choice), { maxLength: 2 });
const round = fc.record({
  choices: fc.array(choice, { minLength: 32, maxLength: 32 }),
  theirs: fc.option(fc.tuple(fc.constantFrom("apply", "merge"), changes), { freq: 2 }),
  next: fc.array(changes, { minLength: 8, maxLength: 8 }),
});

/** Plays some rounds, and gives how many applies were judged idle, were idle unknown to keelson, and changed something. */
export async function play(client, namespace, [kind, contentFor], { seed, rounds }) {
  const tally = { skipped: 0, missed: 0, needed: 0 };
  const unlessInvalid = (error) => (error instanceof InvalidError ? undefined : Promise.reject(error));
  for (const [at, { choices, theirs, next }] of fc.sample(round, { seed, numRuns: rounds }).entries()) {
    const ref = { namespace, name: `child-${at}` };
    let count = 0;
    const bodyFor = (changed) => {
      const all = changed.reduce((list, [which, to]) => list.with(which % count, to), choices);
      count = 0;
      const pick = (...options) => options[all[count++] % options.length];
      const metadata = { ...ref, annotations: map(pick), finalizers: some(pick, "a.test/a", "a.test/b") };
      return { metadata, ...contentFor(pick) };
    };
    const apply = (body, options) => client.apply(kind, body, { fieldManager, force: true, ...options });
    if (!(await apply(bodyFor([])).catch(unlessInvalid))) continue;
    if (theirs) {
      const [body, options] = [bodyFor(theirs[1]), { fieldManager: "other" }];
      const edit =
        theirs[0] === "apply" ? apply(body, options) : client.patch(kind, ref, { merge: body }, options);
      await edit.catch(unlessInvalid);
    }

    // The dry run is conditional, so a child whose own controller writes in between is read again.
    let live = await client.get(kind, ref);
    const rehearse = (body) => {
      const metadata = { ...body.metadata, resourceVersion: live.metadata.resourceVersion };
      return apply({ ...body, metadata }, { dryRun: true }).catch(async (error) => {
        if (!(error instanceof ConflictError)) return unlessInvalid(error);
        live = await client.get(kind, ref);
        return rehearse(body);
      });
    };
    for (const body of [[], ...next].map(bodyFor)) {
      const result = await rehearse(body);
      const entry = settledEntry(live, kind.apiVersion, "test", (manager) => manager === fieldManager);
      const isSkipped = entry && restates(asJson("apply", body), FieldSet.fromFieldsV1(entry.fieldsV1), live);
      if (isSkipped)
        expect(timeless(result), `seed ${seed}: ${JSON.stringify(body)}`).toEqual(timeless(live));
      const isIdle = JSON.stringify(timeless(result)) === JSON.stringify(timeless(live));
      tally[isSkipped ? "skipped" : isIdle ? "missed" : "needed"]++;
    }
  }
  return tally;
}

/** Each apply of a value that the server rewrites, such as "1000m" or `[]`, can move its entry's time and the generation. */
function timeless(object) {
  const managedFields = object?.metadata.managedFields
    ?.map(({ time, ...entry }) => entry)
    .sort((a, b) => `${a.manager} ${a.subresource}`.localeCompare(`${b.manager} ${b.subresource}`));
  return object && { ...object, metadata: { ...object.metadata, managedFields, generation: undefined } };
}
