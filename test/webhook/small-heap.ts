// A program for a test that caps its heap. It hands webhooks the reviews named in its arguments, and prints their answers.
import { ConfigMap } from "keelson/kinds";
import { defineConverter, defineMutator } from "keelson/webhook";
import { recordingLogger } from "../support/recording-logger.js";
import { configMap, post, reviewText, widgetIn } from "./support.js";

const log = recordingLogger();
let hold = Promise.resolve();
const mutator = defineMutator({
  name: "heap.example.com",
  for: ConfigMap,
  async mutate(object) {
    object.data.seen = "yes";
    await hold;
  },
});
const converter = defineConverter({ for: widgetIn("example.com") });

/** A body that arrives in pieces, as from a socket. */
function streamed(text) {
  const bytes = Buffer.from(text);
  let at = 0;
  const pull = (controller) =>
    at < bytes.length ? controller.enqueue(bytes.subarray(at, (at += 65_536))) : controller.close();
  return post(new ReadableStream({ pull }));
}
const list = (item, count) => `[${`${item},`.repeat(count - 1)}${item}]`;

async function admit(payload) {
  const { apiVersion, kind, request } = JSON.parse(reviewText());
  const names = {
    uid: request.uid,
    kind: { kind: "ConfigMap" },
    name: "a",
    namespace: "n",
    operation: "CREATE",
  };
  const text = JSON.stringify({
    apiVersion,
    kind,
    request: { ...names, object: { ...configMap(), x: "PAYLOAD" } },
  });
  const answer = await mutator.handle(streamed(text.replace('"PAYLOAD"', payload)), { log });
  const { uid, allowed, status } = (await answer.json()).response;
  return { uid, allowed, code: status?.code, message: status?.message };
}

async function convert(extra, count) {
  const object = `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"a"},"spec":{"size":1,"extra":${extra}}}`;
  const request = `{"uid":"u1","desiredAPIVersion":"example.com/v2","objects":${list(object, count)}}`;
  const text = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","request":${request}}`;
  const answer = await converter.handle(streamed(text), { log });
  return { status: answer.status, start: (await answer.text()).slice(0, 160) };
}

const ordinary = JSON.stringify({
  env: Array.from({ length: 20 }, (_, at) => ({ name: `NAME_${at}`, value: "v".repeat(40) })),
});
const answers = {
  emptyMaps: await admit(list("{}", 2_400_000)),
  mostThatFits: await admit(list("{}", 490_000)),
  converted: await convert(`{"x":${list("{}", 500_000)}}`, 20),
  ordinaryList: await convert(ordinary, 15_000),
};
let release;
hold = new Promise((resolve) => (release = resolve));
const large = Array.from({ length: 8 }, () => admit(list("{}", 300_000)));
await Promise.race(large);
const small = admit("1");
release();
const crowd = (await Promise.all(large)).map(({ code }) => code ?? 200);
console.log(
  JSON.stringify({ ...answers, crowd, small: await small, after: await admit(list("{}", 300_000)) }),
);
