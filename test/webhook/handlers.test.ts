import fc from "fast-check";
import jsonPatch from "fast-json-patch";
import { defineKind } from "keelson";
import { ConfigMap, Pod, Secret } from "keelson/kinds";
import { defineConverter, defineMutator, defineValidator, webhookManifests } from "keelson/webhook";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { budgetBytes, Weight } from "../../src/webhook/review-budget.js";
import { recordingLogger } from "../support/recording-logger.js";
import { configMap, post, reviewText, widgetIn } from "./support.js";

const base = { name: "test.example.com", for: ConfigMap };
const validator = (validate, options = {}) => defineValidator({ ...base, validate, ...options });
const mutator = (mutate) => defineMutator({ ...base, mutate });

async function ask(webhook, body = reviewText(), logger = recordingLogger()) {
  const response = await webhook.handle(body instanceof Request ? body : post(body), { log: logger });
  expect(response.status).toBe(200);
  return (await response.json()).response;
}
const patchOf = (response) => Buffer.from(response.patch ?? "W10=", "base64").toString();

describe("admission", () => {
  test("gathers denials and warnings, and echoes the uid", async () => {
    const webhook = validator((_, { deny, warn }) => {
      deny("one");
      deny("two");
      warn("old\nfield");
    });
    expect(await ask(webhook)).toEqual({
      uid: "u1",
      allowed: false,
      status: { status: "Failure", code: 403, reason: "Forbidden", message: "one; two" },
      warnings: ["old field"],
    });
  });

  test.each([
    ["a field that the user lacks", (_, { user, deny }) => void (user.extra?.admin ?? deny("no"))],
    ["a UID that the user lacks", (_, { user, deny }) => void (user.uid === "admin" || deny("no"))],
    [
      "the message of an older fault",
      ({ metadata }, { deny }) => {
        deny("no");
        if (metadata.finalizers.length === 0) deny("no");
      },
    ],
    [
      "the user, and the message of a fault that it hides",
      ({ metadata }, { user, deny }) =>
        void ((metadata.finalizers.length > 0 || user.username !== "admin") && deny("no")),
    ],
  ])("does not waive a guard of finalizers that goes by %s", async (_, validate) => {
    const deleted = (finalizers) => ({
      ...configMap(),
      metadata: { name: "a", deletionTimestamp: "2026-01-01T00:00:00Z", finalizers },
    });
    const release = { operation: "UPDATE", object: deleted([]), oldObject: deleted(["example.com/data"]) };
    const review = reviewText({ ...release, userInfo: { username: "stranger" } });
    expect(await ask(validator(validate), review)).toMatchObject({ status: { code: 403, message: "no" } });
  });

  test("sends no patch when nothing changed", async () => {
    const webhook = mutator((object) => (object.immutable = undefined));
    expect(await ask(webhook)).toEqual({ uid: "u1", allowed: true });
  });

  test.each([
    ["false", validator(() => false), /ctx.deny/],
    ["a message", validator(() => "too big"), /ctx.deny/],
    ["a list of messages", validator(() => ["too big"]), /ctx.deny/],
    ["a response", validator(() => ({ allowed: false })), /ctx.deny/],
    ["a mutator's response", mutator(() => ({ allowed: false })), /ctx.deny/],
    ["a copy", mutator((object) => ({ ...object, immutable: true })), /in place/],
    ["a rounded integer", mutator((object) => (object.big = 2 ** 60)), /bigint/],
  ])("fails closed on %s", async (_, webhook, remedy) => {
    const logger = recordingLogger();
    expect(await ask(webhook, reviewText(), logger)).toMatchObject({ allowed: false, status: { code: 500 } });
    expect(logger.text("error")).toMatch(remedy);
  });

  test("a patch turns any object into its edited form", async () => {
    const key = fc.constantFrom("a", "b", "a/b", "~0", "", "0", "-", "toJSON", "length");
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(null, 0, 1.5, true, "", 'q"\\'),
        fc.array(tie("value"), { maxLength: 3 }),
        fc.dictionary(key, tie("value"), { maxKeys: 3, noNullPrototype: true }),
      ),
    }));
    await fc.assert(
      fc.asyncProperty(value, value, async (before, after) => {
        const object = { ...configMap(), unknown: [1], field: before };
        const response = await ask(
          mutator((edited) => void (edited.field = after)),
          reviewText({ object }),
        );
        const { newDocument } = jsonPatch.applyPatch(
          structuredClone(object),
          JSON.parse(patchOf(response)),
          true,
        );
        expect(newDocument).toEqual({ ...object, field: after });
      }),
      { seed: 1, numRuns: 200 },
    );
  });

  test("keys named like JavaScript's own are only keys", async () => {
    const object = configMap(JSON.parse('{"__proto__":"a","constructor":"b"}'));
    const webhook = mutator(({ data }) => {
      data["__proto__"] = "c";
      delete data.constructor;
      data.toString = "d";
    });
    expect(JSON.parse(patchOf(await ask(webhook, reviewText({ object }))))).toEqual([
      { op: "remove", path: "/data/constructor" },
      { op: "replace", path: "/data/__proto__", value: "c" },
      { op: "add", path: "/data/toString", value: "d" },
    ]);
  });

  test("integers past 2^53 keep their digits when they move", async () => {
    const object = { ...configMap({ text: '\\" 9007199254740993' }), list: "LIST" };
    const body = reviewText({ object }).replace('"LIST"', "[9007199254740993,-9223372036854775807]");
    const webhook = mutator((edited) => {
      expect(edited.data).toEqual(object.data);
      edited.list.unshift(1);
    });
    const patch = patchOf(await ask(webhook, body));
    expect(patch).toContain('"path":"/list/1","value":9007199254740993}');
    expect(patch).toContain('"path":"/list/2","value":-9223372036854775807}');
  });

  test("a crash over a Secret shows its place and none of its data", async () => {
    const object = { apiVersion: "v1", kind: "Secret", metadata: {}, data: { key: btoa("hunter2") } };
    const webhook = validator((secret) => JSON.parse(atob(secret.data.key)), { for: Secret });
    const logger = recordingLogger();
    const response = await ask(webhook, reviewText({ object }), logger);
    const { stack } = logger.lines[0].err;
    expect(response.status.code).toBe(500);
    expect(stack).toMatch(/SyntaxError[^]*handlers\.test\.ts/);
    expect(JSON.stringify(response) + logger.text() + stack).not.toMatch(/hunter2|aHVudGVy/);
  });

  test.each([
    ["broken JSON", '{"data": hunter2', /not complete JSON/],
    ["deep nesting", "[".repeat(200_000) + "]".repeat(200_000), /expected kind AdmissionReview/],
    ["another kind of document", "null", /expected kind AdmissionReview/],
    ["no uid", reviewText({ uid: 1 }), /request.uid/],
    ["no object", reviewText({ object: null }), /request.object/],
    ["no old object", reviewText({ operation: "UPDATE" }), /request.oldObject/],
    ["an unknown operation", reviewText({ operation: "GET" }), /request.operation/],
    ["another kind", reviewText({ object: { apiVersion: "v1", kind: "Pod" } }), /v1 ConfigMap only/],
    ["another content type", post(reviewText(), { "content-type": "text/plain" }), /Content-Type/],
  ])("refuses %s", async (_, body, message) => {
    const logger = recordingLogger();
    const { allowed, status } = await ask(
      validator(() => {}),
      body,
      logger,
    );
    expect([allowed, status.code]).toEqual([false, 400]);
    expect(status.message).toMatch(message);
    expect(status.message + logger.text()).not.toContain("hunter2");
  });

  test("stops reading at 7 MiB", async () => {
    let sentMiB = 0;
    const pull = (controller) =>
      ++sentMiB > 50 ? controller.close() : controller.enqueue(new Uint8Array(2 ** 20));
    const { status } = await ask(
      validator(() => {}),
      post(new ReadableStream({ pull })),
    );
    expect(status).toMatchObject({ code: 413, message: expect.stringContaining("below 7 MiB") });
    expect(sentMiB).toBeLessThan(10);
  });

  test.each([
    [{ name: "short" }, /three or more parts/],
    [{ lables: {} }, /unknown option "lables"/],
    [{ for: defineKind({ apiVersion: "a.io/v1", kind: "A" }) }, /plural/],
    [{ operations: ["create"] }, /CREATE, UPDATE/],
    [{ for: Pod, subresource: "exec", operations: ["CREATE"] }, /only as CONNECT/],
    [{ operations: ["CONNECT"] }, /CONNECT needs a subresource/],
    [{ timeoutMs: 31_000 }, /at most 30000/],
    [{ failurePolicy: "ignore" }, /"Fail" or "Ignore"/],
    [{ labels: "size>1" }, /matchConditions/],
  ])("refuses the option %j", (options, message) => {
    expect(() => validator(() => {}, options)).toThrow(message);
  });

  test("exec is reviewed as the CONNECT that it arrives as, which no mutator sees", () => {
    const exec = { ...base, for: Pod, subresource: "exec" };
    const place = { name: "a", url: "https://127.0.0.1" };
    const [{ webhooks }] = webhookManifests([validator(() => {}, exec)], place).configurations;
    expect(webhooks[0].rules).toMatchObject([{ resources: ["pods/exec"], operations: ["CONNECT"] }]);
    expect(() => defineMutator({ ...exec, mutate() {} })).toThrow(/only as CONNECT/);
  });
});

describe("conversion", () => {
  const converter = defineConverter({ for: widgetIn("example.com") });
  const widget = (size) => ({
    apiVersion: "example.com/v1",
    kind: "Widget",
    metadata: { name: `w${size}` },
    spec: { size },
  });
  const convert = (objects, logger = recordingLogger()) => {
    const request = { uid: "u1", desiredAPIVersion: "example.com/v2", objects };
    const review = { apiVersion: "apiextensions.k8s.io/v1", kind: "ConversionReview", request };
    return converter.handle(post(JSON.stringify(review)), { log: logger });
  };

  test("keeps the order", async () => {
    const { response } = await (await convert([widget(2), widget(1)])).json();
    expect(response).toMatchObject({ uid: "u1", result: { status: "Success" } });
    expect(response.convertedObjects.map(({ spec }) => spec)).toEqual([{ replicas: 2 }, { replicas: 1 }]);
  });

  test("one failure fails all, and the log names the object", async () => {
    const logger = recordingLogger();
    const { response } = await (await convert([widget(1), widget(13)], logger)).json();
    expect(response).toEqual({ uid: "u1", result: { status: "Failure", message: expect.any(String) } });
    expect(logger.text("error")).toMatch(/unlucky.*w13/);
  });

  test("a malformed review is an HTTP 400", async () => {
    const response = await convert([5]);
    expect(response.status).toBe(400);
    expect(await response.text()).toMatch(/request.objects of kind Widget/);
  });

  test("needs conversion functions", () => {
    expect(() => defineConverter({ for: ConfigMap })).toThrow(/withVersion/);
  });
});

test("manifests need one place to call, and distinct names", () => {
  const webhook = validator(() => {});
  expect(() => webhookManifests([webhook], { name: "a" })).toThrow(/either a service, or a url/);
  expect(() => webhookManifests([webhook, webhook], { name: "a", url: "https://127.0.0.1" })).toThrow(
    /Rename/,
  );
});

describe("what one review can cost", () => {
  test("a patch does not repeat a long key for each of many edits", async () => {
    const key = "k".repeat(5000);
    const object = { ...configMap(), groups: { [key]: Array(2000).fill({}) }, gone: 1 };
    const webhook = mutator((edited) => {
      for (const item of edited.groups[key]) item.weight = 1;
      delete edited.gone;
      edited["a/b"] = 2;
    });
    const patch = patchOf(await ask(webhook, reviewText({ object })));
    expect(patch.length).toBeLessThan(100_000);
    expect(jsonPatch.applyPatch(object, JSON.parse(patch), true).newDocument).toEqual({
      ...configMap(),
      groups: { [key]: Array(2000).fill({ weight: 1 }) },
      "a/b": 2,
    });
  });

  test("one whose length is refused is still answered by UID and name", async () => {
    const request = {
      uid: "u1",
      name: "a",
      operation: "CREATE",
      object: configMap({ a: "x".repeat(2 ** 23) }),
    };
    const body = JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
    const answer = await ask(
      validator(() => undefined),
      post(body, { "content-length": body.length }),
    );
    expect(answer).toMatchObject({
      uid: "u1",
      status: { code: 413, message: expect.stringContaining("of a is") },
    });
  });

  test("one that is never answered gives its room back when the API server must have given up", () => {
    vi.useFakeTimers();
    const [hung, next] = [new Weight(2 * budgetBytes()), new Weight(1)];
    onTestFinished(() => {
      hung.release();
      vi.useRealTimers();
    });
    hung.add(Buffer.from("1"));
    expect(next.isCrowdedOut).toBe(true);
    vi.advanceTimersByTime(30_000);
    expect(next.isCrowdedOut).toBe(false);
  });
});
