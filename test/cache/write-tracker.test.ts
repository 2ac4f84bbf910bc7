import fc from "fast-check";
import { expect, test } from "vitest";
import { namespace, WriteModel } from "./write-model.js";

const allNames = ["a", "b"];
const name = fc.constantFrom(...allNames);
const op = (type, fields = {}) => fc.record({ type: fc.constant(type), ...fields });
const write = op("write", {
  verb: fc.constantFrom("create", "patch", "patch", "delete", "delete", "deleteCollection"),
  name,
  selected: fc.constantFrom(true, true, true, false),
  by: fc.constantFrom("them", "them", "reply", "reply", "late", "lost"),
});
const step = fc.oneof(
  { weight: 10, arbitrary: write },
  { weight: 7, arbitrary: op("read", { name: fc.option(name, { nil: undefined, freq: 2 }) }) },
  { weight: 5, arbitrary: op("deliver", { count: fc.integer({ min: 1, max: 2 }) }) },
  { weight: 2, arbitrary: op("wait", { ms: fc.constantFrom(3, 2100) }) },
  ...["reply", "bookmark", "beginList", "endList"].map((type) => op(type)),
);
const steps = fc.array(step, { minLength: 1, maxLength: 40, size: "max" });
const { signal } = new AbortController();

/** Starts a read, and on its end notes each name for which it gave a state from before our last write. */
function startRead(model, name) {
  const floors = new Map(model.floors);
  const read = { outdated: undefined };
  const answer = name
    ? model.informer.current({ namespace, name }, signal).then((object) => (object ? [object] : []))
    : model.informer.currentList({ namespace, labels: [] }, signal);
  void answer.then((objects) => {
    read.outdated = (name ? [name] : allNames).filter((each) => {
      const got = objects.find(({ metadata }) => metadata.name === each)?.metadata.resourceVersion;
      for (let version = floors.get(each) ?? 0; version <= model.version; version++) {
        if (model.viewAt(each, version)?.metadata.resourceVersion === got) return false;
      }
      return true;
    });
  });
  return read;
}

async function play(steps, afterEach = () => undefined) {
  const model = new WriteModel();
  await model.beginList();
  model.endList();
  const [reads, claims] = [[], []];
  model.informer.subscribe((event) => void claims.push([event, model.informer.writes.isOwn(event)]));
  for (const step of steps) {
    await model.clock.advance(step.ms ?? 1);
    if (step.type === "read") reads.push(startRead(model, step.name));
    else if (step.type === "write") model.write(step);
    else if (step.type !== "wait") await model[step.type](step.count);
    afterEach(model);
  }
  return { model, reads, claims };
}

test("every read ends without help from the watch, and none is older than an earlier write", async () => {
  const property = fc.asyncProperty(steps, async (steps) => {
    const { model, reads } = await play(steps);
    await model.clock.advance(2010);
    expect(reads.map(({ outdated }) => outdated)).toEqual(reads.map(() => []));
    expect(model.clock.pendingTimers).toBe(0);
  });
  const change = (verb, by) => ({ type: "write", verb, name: "a", selected: true, by });
  const cachedPredecessor = [
    change("create", "them"),
    { type: "deliver", count: 1 },
    change("delete", "them"),
    change("create", "them"),
    change("delete", "reply"),
    { type: "read", name: "a" },
  ];
  await fc.assert(property, { seed: 1, numRuns: 600, examples: [[cachedPredecessor]] });
});

test("only our writes are claimed, outdated copies are stale, and in the end nothing is kept", async () => {
  const outdatedCopiesAreStale = (model) => {
    for (const copy of model.informer.list()) {
      const isOutdated = Number(copy.metadata.resourceVersion) < (model.floors.get(copy.metadata.name) ?? 0);
      if (isOutdated) expect(model.informer.writes.isStale(copy)).toBe(true);
    }
  };
  const property = fc.asyncProperty(steps, async (steps) => {
    const { model, claims } = await play(steps, outdatedCopiesAreStale);
    model.reply(Infinity);
    model.endList();
    model.deliver(Infinity);
    for (const [{ type, object }, claim] of claims) {
      const { uid, resourceVersion } = object.metadata;
      const cause = model.history.find(({ before, after }) =>
        type === "delete"
          ? !after && before.metadata.uid === uid
          : after?.metadata.resourceVersion === resourceVersion,
      );
      if (await claim) expect(cause.isHeard).toBe(true);
      else if (type !== "delete" && !steps.some((step) => step.type === "beginList"))
        expect(cause.isHeard).toBe(false);
    }
    await model.clock.advance(301_000);
    model.bookmark();
    expect(model.member.tracker.size).toBe(0);
    expect(model.informer.list().filter(model.informer.writes.isStale)).toEqual([]);
  });
  await fc.assert(property, { seed: 2, numRuns: 300 });
});

test("later writes never extend a wait", async () => {
  const patch = { type: "write", verb: "patch", name: "a", selected: true, by: "reply" };
  const { reads } = await play([
    patch,
    { type: "read", name: "a" },
    patch,
    { type: "deliver", count: 1 },
    { type: "wait" },
  ]);
  expect(reads).toEqual([{ outdated: [] }]);
});
