import { inspect } from "node:util";
import { beforeAll, describe, expect, test } from "vitest";
import { draft } from "../../src/core/json.js";
import { defineKind } from "../../src/core/kind.js";
import { ConfigMap, Lease, NetworkPolicy, Secret } from "../../src/kinds/index.js";
import { useCluster } from "../support/cluster.js";
import { recordingLogger } from "../support/recording-logger.js";
import { clientFor, customResource, failure } from "./support.js";

const cluster = useCluster();
const { kind: Loose, crd } = customResource("wire.client.test", "Loose");
beforeAll(() => cluster.serve(crd));

async function setUp() {
  const namespace = await cluster.namespace();
  const logger = recordingLogger();
  return {
    namespace,
    logger,
    client: clientFor({ ...cluster.config, namespace }, { logger, fieldManager: "test" }),
  };
}

const metadata = { name: "a" };

describe("timestamps", () => {
  const date = new Date("2030-01-02T03:04:05.678Z");
  const padded = "2030-01-02T03:04:05.678000Z";

  test.each([date, date.toISOString()])("a Lease takes %j through every write", async (renewTime) => {
    const { client } = await setUp();
    const spec = { renewTime, acquireTime: renewTime };
    const results = [
      await client.create(Lease, { metadata, spec }),
      await client.apply(Lease, { metadata, spec }),
      await client.patch(Lease, "a", { merge: { spec } }),
      await client.patch(Lease, "a", { strategic: { spec } }),
      await client.patch(Lease, "a", {
        json: [
          { op: "add", path: "/spec", value: spec },
          { op: "add", path: "/spec/renewTime", value: renewTime },
        ],
      }),
      await client.modify(Lease, "a", (lease) => (lease.spec = spec)),
    ];
    for (const result of results) expect(result.spec).toEqual({ renewTime: padded, acquireTime: padded });
  });

  test.each([
    ["events.k8s.io/v1", "regarding", "reportingController"],
    ["v1", "involvedObject", "reportingComponent"],
  ])("a %s Event takes a Date", async (apiVersion, subject, reporter) => {
    const { client, namespace } = await setUp();
    const event = await client.create(defineKind({ apiVersion, kind: "Event" }), {
      metadata,
      eventTime: date,
      series: { count: 2, lastObservedTime: date.toISOString() },
      [subject]: { namespace },
      [reporter]: "client.test/wire",
      reportingInstance: "one",
      action: "Test",
      reason: "Test",
      type: "Normal",
    });
    expect([event.eventTime, event.series.lastObservedTime]).toEqual([padded, padded]);
  });

  test("microseconds survive a round trip, and other text is left alone", async () => {
    const { client } = await setUp();
    const annotations = { renewTime: date.toISOString() };
    const created = await client.create(Lease, {
      metadata: { ...metadata, annotations },
      spec: { renewTime: "2030-01-02T03:04:05.123456Z" },
    });
    expect(created.spec.renewTime).toBe("2030-01-02T03:04:05.123456Z");
    expect(created.metadata.annotations).toEqual(annotations);
    expect(await client.update(Lease, draft(created))).toEqual(created);
  });
});

describe("field names", () => {
  const specFrom = (app, field = "from") => ({
    podSelector: {},
    ingress: [{ [field]: [{ podSelector: { matchLabels: { app } } }] }],
  });
  const writes = {
    create: (client, spec, name) => client.create(NetworkPolicy, { metadata: { name }, spec }),
    update: (client, spec) => client.update(NetworkPolicy, { metadata, spec }),
    apply: (client, spec) => client.apply(NetworkPolicy, { metadata, spec }, { force: true }),
    merge: (client, spec) => client.patch(NetworkPolicy, "a", { merge: { spec } }),
    strategic: (client, spec) => client.patch(NetworkPolicy, "a", { strategic: { spec } }),
    json: (client, spec) =>
      client.patch(NetworkPolicy, "a", { json: [{ op: "add", path: "/spec", value: spec }] }),
    modify: (client, spec) => client.modify(NetworkPolicy, "a", (policy) => (policy.spec = spec)),
  };

  test("a NetworkPolicy keeps `from` on every write path, and `_from` is refused on each", async () => {
    const { client, namespace } = await setUp();
    const path = `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies/a`;
    for (const [name, write] of Object.entries(writes)) {
      await write(client, specFrom(name), "a");
      await expect(write(client, specFrom("all", "_from"), "b")).rejects.toThrow(/_from/);
      expect((await (await client.request(path)).json()).spec.ingress).toEqual(specFrom(name).ingress);
    }
  });

  test("an unknown field can be made a warning", async () => {
    const { client, logger } = await setUp();
    await client.create(ConfigMap, { metadata, dta: {} }, { fieldValidation: "Warn" });
    expect(logger.text("warn")).toContain('unknown field "dta"');
  });
});

describe("integers past 2^53", () => {
  const digits = '"spec":{"large":9007199254740993,"list":[9223372036854775807]}';

  async function stored() {
    const { client, namespace } = await setUp();
    const path = `/apis/wire.client.test/v1/namespaces/${namespace}/looses`;
    const body = `{"apiVersion":"wire.client.test/v1","kind":"Loose","metadata":{"name":"a"},${digits}}`;
    await client.request(path, { method: "POST", body });
    return { client, raw: async () => (await client.request(`${path}/a`)).text() };
  }

  test("a write that would round one is refused by name, whatever copy it comes from", async () => {
    const { client, raw } = await stored();
    const read = await client.get(Loose, "a");
    for (const copy of [
      read,
      draft(read),
      { ...read, spec: { ...read.spec } },
      JSON.parse(JSON.stringify(read)),
    ]) {
      copy.metadata.labels = { touched: "yes" };
      await expect(client.update(Loose, copy)).rejects.toThrow(/spec\.large is an integer past 2\^53/);
    }
    await expect(client.patch(Loose, "a", { merge: { spec: { list: read.spec.list } } })).rejects.toThrow(
      /spec\.list\[0\]/,
    );
    expect(await raw()).toContain(digits);
  });

  test("modify keeps the digits, and a bigint writes them", async () => {
    const { client, raw } = await stored();
    await client.modify(Loose, "a", (object) => (object.metadata.labels = { touched: "yes" }));
    expect(await raw()).toMatch('"touched":"yes"');
    expect(await raw()).toContain(digits);
    await client.patch(Loose, "a", { merge: { spec: { large: 9007199254740995n } } });
    expect(await raw()).toContain('"large":9007199254740995');
  });

  test("a CRD's schema may still have an int64 bound", async () => {
    const properties = { n: { type: "integer", maximum: 2 ** 63 } };
    const bounded = customResource("wire.client.test", "Bounded", {
      schema: { openAPIV3Schema: { type: "object", properties } },
    });
    const created = await cluster.client.create(
      defineKind({ apiVersion: crd.apiVersion, kind: crd.kind }),
      bounded.crd,
      { dryRun: true },
    );
    expect(created.spec.versions[0].schema.openAPIV3Schema.properties).toEqual(properties);
  });
});

test.each([ConfigMap, Loose])("every patch type reaches a $kind, or is explained", async (Kind) => {
  const { client } = await setUp();
  await client.apply(Kind, { metadata, data: { apply: "1" } });
  await client.patch(Kind, "a", { merge: { data: { merge: "1" } } });
  const { data } = await client.patch(Kind, "a", { json: [{ op: "add", path: "/data/json", value: "1" }] });
  expect(data).toEqual({ apply: "1", merge: "1", json: "1" });
  const strategic = client.patch(Kind, "a", { strategic: { data: { strategic: "1" } } });
  if (Kind === ConfigMap) expect((await strategic).data.strategic).toBe("1");
  else
    await expect(strategic).rejects.toThrow(
      /only built-in kinds take a strategic merge patch.*Use \{ merge \}/,
    );
});

test("no refusal of a Secret quotes its values", async () => {
  const { client } = await setUp();
  await client.create(Secret, { metadata, stringData: { old: "stored-password" } });
  const stringData = { key: "sent-password" };
  const attempts = [
    [() => client.patch(Secret, "a", { merge: { stringData, typo: 1 } }), /unknown field "typo"/],
    [() => client.patch(Secret, "a", { strategic: { stringData, typo: 1 } }), /unknown field "typo"/],
    [
      () => client.patch(Secret, "a", { json: [{ op: "add", path: "/typo", value: "sent-password" }] }),
      /unknown field "typo"/,
    ],
    [() => client.patch(Secret, "a", { merge: { data: stringData } }), /base64/],
    [() => client.patch(Secret, "a", { strategic: { data: stringData } }), /patch Secret/],
    [() => client.patch(Secret, "a", { strategic: { stringData, $patch: "bad" } }), /patch Secret/],
    [() => client.patch(Secret, "a", { strategic: { $retainKeys: ["type"], stringData } }), /patch Secret/],
    [
      () => client.patch(Secret, "a", { json: [{ op: "test", path: "/data/old", value: "sent-password" }] }),
      /patch Secret/,
    ],
    [
      () => client.apply(Secret, { metadata, stringData: { pin: 987654 } }),
      /stringData.pin: expected string/,
    ],
    [() => client.apply(Secret, { metadata, stringData: { key: ["sent-password"] } }), /expected string/],
    [() => client.create(Secret, { metadata, stringData: { pin: 987654 } }), /create Secret/],
    [() => client.create(Secret, { metadata, stringData, type: "kubernetes.io/tls" }), /tls.crt\]: Required/],
    [() => client.create(Secret, { metadata, stringData }), /already exists/],
  ];
  const secrets = ["stored-password", "sent-password", "987654"].flatMap((text) => [text, btoa(text)]);
  for (const [attempt, explanation] of attempts) {
    const error = await failure(attempt());

    expect(error.message).toMatch(explanation);
    for (const secret of secrets)
      expect(inspect(error, { depth: null, maxStringLength: null })).not.toContain(secret);
  }
});

test("an apply stores text that YAML would refuse or fold", async () => {
  const { client } = await setUp();
  const data = { text: "a\u007f \u0085 \u2028 \u2029 \ufeff \uffff \u{1f600} \u0001 / z" };
  expect((await client.apply(ConfigMap, { metadata, data })).data).toEqual(data);
});
