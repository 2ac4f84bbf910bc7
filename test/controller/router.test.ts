import { generationChanged } from "keelson";
import { Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { declare } from "../../src/controller/define/declaration.js";
import { Echoes, RunEchoes } from "../../src/controller/view/echoes.js";
import { targetIn } from "../../src/controller/view/view.js";
import { Dependents } from "../../src/controller/wake/dependents.js";
import { Router } from "../../src/controller/wake/router.js";
import { deferred } from "../../src/core/async.js";
import { controllerReference } from "../../src/core/object.js";
import { recordingLogger } from "../support/recording-logger.js";
import { Thing, thing } from "./scripted.js";

/** A router for one entry. An event's `by` is the author of the write that caused it, or a promise of that. */
function routing(relation, options = {}, rules = {}) {
  const [woken, deleted, log, echoes] = [[], [], recordingLogger(), new Echoes(rules)];
  const loop = {
    isWorking: true,
    wake: (key, trigger, delayMs) =>
      woken.push([key, trigger.relation ?? trigger.type, delayMs || []].flat().join(" ")),
    deleted: (key) => deleted.push(key),
    informers: [],
  };
  const informer = {
    isEchoOf: ({ by }, counts) =>
      by instanceof Promise ? by.then((author) => counts({ author })) : counts({ author: by }),
  };
  const declaration = declare("test", relation, {
    resource: relation === "for" ? Thing : Secret,
    ...options,
  });
  const entry = { relation, declaration, informer, dependents: new Dependents({}) };
  const isInCharge = (object) => declaration.filters.every((filter) => filter({ type: "add", object }));
  const router = new Router({
    subject: { kind: Thing, isNamespaced: false },
    rules,
    isInCharge,
    loop,
    echoes,
    log,
  });
  return {
    loop,
    log,
    woken,
    deleted,
    dependents: entry.dependents,
    authorFor: (key) => new RunEchoes(echoes, key, () => undefined).author,
    route(event) {
      router.route(entry, event);
      return woken.splice(0).sort();
    },
  };
}

const update = (before, after, rest = {}) => ({
  type: "update",
  previous: thing("a", before),
  object: thing("a", after),
  ...rest,
});
const ownedBy = (name) => ({ ownerReferences: [controllerReference(thing(name))] });
const paused = { annotations: { "keelson.dev/paused": "true" } };

test("a child that changes hands wakes both owners, and whoever read it", () => {
  const t = routing("owns", { delayMs: 50 });
  t.dependents.add("reader", { name: "a" });
  t.dependents.add("other reader", { name: "b" });
  expect(t.route(update(ownedBy("old"), ownedBy("new")))).toEqual([
    "new owns 50",
    "old owns 50",
    "reader reads 50",
  ]);
});

test("a map is asked about both states, and one that throws wakes nobody", () => {
  const t = routing("watches", { map: ({ metadata }) => ({ name: metadata.labels.for }) });
  expect(t.route(update({ labels: { for: "x" } }, { labels: { for: "y" } }))).toEqual([
    "x watches",
    "y watches",
  ]);
  expect([t.route(update({}, {})), t.log.text()]).toEqual([
    [],
    expect.stringContaining("A map function failed"),
  ]);
});

test("only a filter on reads hides a change from a reader", () => {
  const [reads, owns] = ["reads", "owns"].map((relation) => routing(relation, { filter: () => false }));
  for (const { dependents } of [reads, owns]) dependents.add("reader", { name: "a" });
  const event = update(ownedBy("x"), ownedBy("x"));
  expect([reads.route(event), owns.route(event)]).toEqual([[], ["reader reads"]]);
});

test("a standby wakes nothing", () => {
  const t = routing("for");
  t.loop.isWorking = false;
  expect(t.route(update({}, {}))).toEqual([]);
});

const rules = {
  pausable: true,
  finalizer: { name: "a.test/b", when: ({ metadata }) => metadata.labels?.chosen },
};
const changesOfStage = [
  ["a new spec", { generation: 2 }],
  ["the start of a deletion", { deletionTimestamp: "now" }],
  ["being chosen for the finalizer", { labels: { chosen: "yes" } }],
  ["a pause", paused],
];

test.for(changesOfStage)("neither a filter nor its being our own write hides %s", ([, metadata]) => {
  const t = routing("for", { filter: generationChanged }, rules);
  expect(t.route(update({}, { labels: { other: "yes" } }))).toEqual([]);
  expect(t.route(update({}, metadata, { by: t.authorFor("a") }))).toEqual(["a for"]);
});

test("resuming does not run an object that the filter always rejects, but a deletion is always heard", () => {
  const t = routing("for", { filter: () => false }, rules);
  expect(t.route(update(paused, {}))).toEqual([]);
  expect([t.route({ type: "delete", object: thing("a") }), t.deleted]).toEqual([["a for"], ["a"]]);
});

test("an echo is dropped only for the key, and the life of the controller, that wrote", () => {
  const [t, earlierLife] = [routing("owns"), routing("owns")];
  t.dependents.add("reader", { name: "a" });
  const echo = (by) => t.route(update(ownedBy("x"), ownedBy("x"), { by }));
  expect(echo(t.authorFor("x"))).toEqual(["reader reads"]);
  expect(echo(earlierLife.authorFor("x"))).toEqual(["reader reads", "x owns"]);
});

test.for([
  ["ours", true, []],
  ["somebody else's", false, ["a for"]],
])("an event that overtakes a reply is held until it turns out to be %s", async ([, isOurs, woken]) => {
  const [t, reply] = [routing("for"), deferred()];
  expect(t.route(update({}, {}, { by: reply.promise }))).toEqual([]);
  reply.resolve(isOurs ? t.authorFor("a") : undefined);
  await new Promise(setImmediate);
  expect(t.woken).toEqual(woken);
});

const target = targetIn({ kind: Secret }, { name: "x" });
const patchAt = (resourceVersion) => ({
  verb: "patch",
  target,
  patch: { merge: { metadata: { resourceVersion } } },
});
const sees = (run) => run.saw(target, thing("x", { resourceVersion: "10" }));

test.for([
  ["a first sight", () => undefined, patchAt(undefined), true],
  ["unconditional after a get", sees, patchAt(undefined), false],
  ["unconditional after a miss", (run) => run.saw(target, undefined), patchAt(undefined), false],
  ["unconditional after a list", (run) => run.sawList(Secret), patchAt(undefined), false],
  ["conditional on the version seen", sees, patchAt("10"), true],
  ["conditional on a version never seen", sees, patchAt("11"), false],
  ["a create", (run) => run.sawList(Secret), { verb: "create", target, body: { metadata: {} } }, true],
])("whether a write is quiet when it is %s", ([, before, operation, isQuiet]) => {
  const run = new RunEchoes(new Echoes({}), "a", () => undefined);
  before(run);
  expect(run.sending(operation)).toBe(isQuiet);
});

test("a read during a first sight makes the run's writes loud, and one after its reply does not", () => {
  const loudness = [false, true].map((isAnswered) => {
    const run = new RunEchoes(new Echoes({}), "a", () => undefined);
    run.sending(patchAt(undefined));
    if (isAnswered) run.answered(target);
    sees(run);
    return run.author.isQuiet;
  });
  expect(loudness).toEqual([false, true]);
});
