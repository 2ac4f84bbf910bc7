import { describe, expect, test } from "vitest";
import { KindNotServedError, NotFoundError } from "../../src/core/errors.js";
import { defineKind } from "../../src/core/kind.js";
import { ManualClock } from "../support/manual-clock.js";
import { answer, clientFor, failure, refuse, serve, Thing } from "./support.js";

const resource = (kind, more = {}) => ({
  name: `${kind.toLowerCase()}s`,
  kind,
  namespaced: true,
  verbs: ["get"],
  ...more,
});
const group = (preferred, ...others) => ({
  versions: [...others, preferred].map((groupVersion) => ({ groupVersion })),
  preferredVersion: { groupVersion: preferred },
});

/** A server from before aggregated discovery, with one group whose own server is down. */
async function setUp(overrides = {}) {
  const documents = {
    "/api": { kind: "APIVersions", versions: ["v1"] },
    "/api/v1": { groupVersion: "v1", resources: [resource("Pod", { shortNames: ["po"] })] },
    "/apis": {
      kind: "APIGroupList",
      groups: [group("test.example/v1", "test.example/v2"), group("down.example/v1")],
    },
    "/apis/test.example/v1": {
      groupVersion: "test.example/v1",
      resources: [resource("Thing"), resource("Thing", { name: "things/status" })],
    },
    "/apis/test.example/v2": { groupVersion: "test.example/v2", resources: [resource("Thing")] },
    ...overrides,
  };
  const server = await serve(({ url }, response) => {
    if (typeof documents[url] === "function") documents[url](response);
    else if (documents[url]) answer(response, 200, documents[url]);
    else if (url.includes("down.example")) refuse(response, 503);
    else response.writeHead(404).end("404 page not found");
  });
  const clock = new ManualClock();
  const client = clientFor(server.config, { clock });
  return { server, clock, client, documents, discovery: client.discovery };
}

test("answers are shared, kept for 30 s, and asked for again on a miss", async () => {
  const { server, clock, documents, discovery } = await setUp();
  const [served] = await Promise.all(Array.from({ length: 20 }, () => discovery.resolve(Thing)));
  expect(served).toMatchObject({ plural: "things", scope: "Namespaced", subresources: ["status"] });
  await clock.advance(29_000);
  await discovery.resolve(Thing);
  expect(server.requests).toHaveLength(1);
  await clock.advance(1000);
  await discovery.resolve(Thing);
  await discovery.resolve(Thing, { fresh: true });
  expect(server.requests).toHaveLength(3);

  const Late = defineKind({ apiVersion: Thing.apiVersion, kind: "Late" });
  const misses = await Promise.all(Array.from({ length: 20 }, () => failure(discovery.resolve(Late))));
  expect(misses[19]).toBeInstanceOf(KindNotServedError);
  expect(server.requests).toHaveLength(4);
  documents["/apis/test.example/v1"].resources.push(resource("Late"));
  expect((await discovery.resolve(Late)).plural).toBe("lates");
});

test("one caller's abort does not fail the load for the others", async () => {
  const { discovery } = await setUp();
  const stop = new AbortController();
  const [first, second] = [
    failure(discovery.resolve(Thing, { signal: stop.signal })),
    discovery.resolve(Thing),
  ];
  stop.abort();
  expect((await first).name).toBe("AbortError");
  expect((await second).plural).toBe("things");
});

test("the legacy documents give the preferred version, and a broken group harms only its own users", async () => {
  const { discovery } = await setUp();
  expect(await discovery.kindFor("things")).toEqual(Thing);
  expect((await discovery.kindFor("things.v2.test.example")).apiVersion).toBe("test.example/v2");
  expect((await discovery.kindFor("po")).kind).toBe("Pod");
  await expect(discovery.kindFor("nothings.test.example")).rejects.toThrow(KindNotServedError);
  await expect(discovery.kindFor("gauges.down.example")).rejects.toThrow(
    /down.example\/v1, which does not answer/,
  );
  await expect(
    discovery.resolve(defineKind({ apiVersion: "down.example/v1", kind: "Gauge" })),
  ).rejects.toMatchObject({ code: 503 });
});

test("a stale version in the aggregated document is passed over", async () => {
  const resources = [{ resource: "things", responseKind: { kind: "Thing" }, scope: "Namespaced" }];
  const versions = [
    { version: "v2", freshness: "Stale", resources },
    { version: "v1", resources },
  ];
  const { discovery } = await setUp({
    "/apis": { kind: "APIGroupDiscoveryList", items: [{ metadata: { name: "test.example" }, versions }] },
  });
  expect(await discovery.kindFor("Thing")).toEqual(Thing);
  const error = await failure(
    discovery.kindFor({ group: "test.example", version: "v2", resource: "things" }),
  );
  expect(error).not.toBeInstanceOf(KindNotServedError);
});

test("a 404 that is not the API server's word on the object is not taken for absence", async () => {
  const { client } = await setUp();
  await expect(client.get(Thing, "a")).rejects.toThrow(NotFoundError);
  await expect(client.delete(Thing, "a")).rejects.toThrow(NotFoundError);
});

describe("of two resources for one kind, as OpenShift has for Template", () => {
  const Template = defineKind({ apiVersion: "test.example/v1", kind: "Template" });
  const verbs = { processedtemplates: ["create"], templates: ["create", "get", "list", "watch"] };
  const legacy = Object.keys(verbs).map((name) => resource("Template", { name, verbs: verbs[name] }));
  const aggregated = Object.keys(verbs).map((name) => ({
    resource: name,
    responseKind: { kind: "Template" },
    scope: "Namespaced",
    verbs: verbs[name],
  }));
  const documents = {
    "/apis/test.example/v1": { groupVersion: "test.example/v1", resources: legacy },
    "/apis/test.example/v1/processedtemplates?limit=500": (response) => refuse(response, 405),
    "/apis/test.example/v1/templates?limit=500": { metadata: {}, items: [] },
  };

  test("calls use the one that can be listed", async () => {
    const { client } = await setUp(documents);
    // The second call finds the document cached.
    for (let call = 0; call < 2; call++) expect(await client.list(Template)).toEqual([]);
  });

  test.each([
    ["legacy", {}],
    [
      "aggregated",
      {
        "/apis": {
          kind: "APIGroupDiscoveryList",
          items: [
            { metadata: { name: "test.example" }, versions: [{ version: "v1", resources: aggregated }] },
          ],
        },
      },
    ],
  ])("the %s documents give that one, unless the other is named", async (_, root) => {
    const { discovery } = await setUp({ ...documents, ...root });
    expect((await discovery.kindFor("Template")).plural).toBe("templates");
    const other = await discovery.kindFor("processedtemplates");
    expect(other.plural).toBe("processedtemplates");
    expect((await discovery.resolve(other)).verbs).toEqual(["create"]);
  });
});
