import fc from "fast-check";
import { expect, test } from "vitest";
import { LineSplitter } from "../../src/client/encoding/body.js";
import { encodeJson } from "../../src/core/json-encoding.js";
import { RateLimiter } from "../../src/client/call/rate-limiter.js";
import { ManualClock } from "../support/manual-clock.js";

const seeded = { seed: 20, numRuns: 300 };

test("lines come out whole however the bytes are cut", () => {
  const line = fc.string({ unit: "binary", maxLength: 20 }).map((text) => text.replaceAll("\n", ""));
  fc.assert(
    fc.property(
      fc.array(line),
      line,
      fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 }),
      (lines, rest, sizes) => {
        const bytes = Buffer.from([...lines, rest].join("\n"));
        const splitter = new LineSplitter("watch");
        const found = [];
        for (let at = 0, turn = 0; at < bytes.length; turn++) {
          found.push(...splitter.lines(bytes.subarray(at, (at += sizes[turn % sizes.length]))));
        }
        expect(found.map(String)).toEqual(lines);
        expect(splitter.rest().toString()).toBe(rest);
      },
    ),
    seeded,
  );
});

test("a line past the limit is refused before its end comes", () => {
  const splitter = new LineSplitter("watch Pod");
  const chunk = Buffer.alloc(2 ** 20, "x");
  for (let count = 0; count < 32; count++) expect([...splitter.lines(chunk)]).toEqual([]);
  expect(() => [...splitter.lines(chunk)]).toThrow(/Cannot watch Pod: one event.*32 MiB/);
});

test("the encoder agrees with JSON.stringify, or refuses a number that may have been rounded", () => {
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit: "binary" }), (value) => {
      let suspect = false;
      const expected = JSON.stringify(value, (_, part) => {
        suspect ||= typeof part === "number" && Math.abs(part) >= 2 ** 53 && Math.abs(part) <= 2 ** 63;
        return part;
      });
      if (suspect) expect(() => encodeJson("write", value)).toThrow(/past 2\^53/);
      else expect(encodeJson("write", value).toString()).toBe(expected);
    }),
    seeded,
  );
});

const cycle = {};
cycle.next = cycle;

test.each([
  [NaN, /spec\.list\[0\] is NaN/],
  [undefined, /is undefined/],
  [new Map([["a", 1]]), /Map or Set/],
  [Buffer.from("a"), /base64/],
  [new Date(NaN), /invalid Date/],
  [Promise.resolve(), /Await it/],
  [cycle, /contains itself/],
])("a value that JSON would change is refused: %$", (value, message) => {
  expect(() => encodeJson("write", { spec: { list: [value] } })).toThrow(message);
});

test("the limiter admits in order, as early as its rate allows and no earlier", async () => {
  const settings = [
    fc.constantFrom(0.5, 1.5, 20, 3000),
    fc.integer({ min: 1, max: 5 }),
    fc.array(fc.boolean(), { maxLength: 20 }),
  ];
  await fc.assert(
    fc.asyncProperty(...settings, async (qps, burst, quitters) => {
      const clock = new ManualClock();
      const limiter = new RateLimiter(clock, qps, burst);
      while (limiter.tryTake());
      const admitted = [];
      const stops = quitters.map((_, index) => {
        const stop = new AbortController();
        limiter.take(stop.signal).then(
          () => admitted.push({ index, at: clock.now() }),
          () => undefined,
        );
        return stop;
      });
      stops.forEach((stop, index) => quitters[index] && stop.abort());
      await clock.advance(60_000);

      expect(admitted.map(({ index }) => index)).toEqual(
        [...quitters.keys()].filter((index) => !quitters[index]),
      );
      admitted.forEach(({ at }, position) => {
        const due = ((position + 1) / qps) * 1000;
        expect(at).toBeGreaterThanOrEqual(due - 0.001);
        expect(at).toBeLessThanOrEqual(due + 1.001);
      });
      expect(clock.pendingTimers).toBe(0);
    }),
    { ...seeded, numRuns: 60 },
  );
});
