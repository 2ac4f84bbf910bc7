import fc from "fast-check";
import { quantity } from "keelson";
import { PodTemplate } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();

/** Stores the values as size limits in one object. The server rounds resource lists to thousandths, but not these. */
async function stored(values) {
  const volumes = values.map((sizeLimit, at) => ({ name: `v${at}`, emptyDir: { sizeLimit } }));
  const { template } = await cluster.client.create(PodTemplate, {
    metadata: { namespace: await cluster.namespace(), name: "amounts" },
    template: { spec: { containers: [{ name: "app", image: "app" }], volumes } },
  });
  return template.spec.volumes.map(({ emptyDir }) => emptyDir.sizeLimit);
}

const digits = (maxLength) => fc.string({ unit: fc.constantFrom(..."000123456789"), maxLength });
const suffix = fc.oneof(
  fc.constantFrom("", ..."numkMGTPE"),
  fc.constantFrom("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"),
  fc.tuple(fc.constantFrom("e", "E"), fc.integer({ min: -20, max: 18 })).map((parts) => parts.join("")),
);
const texts = fc
  .tuple(fc.constantFrom("", "", "", "+"), digits(10), fc.option(digits(12), { freq: 2 }), suffix)
  .filter(([, whole, fraction]) => whole || fraction)
  .map(([sign, whole, fraction, end]) => ({
    number: sign + whole + (fraction === null ? "" : `.${fraction}`),
    end,
  }))
  .filter(({ number, end }) => {
    const power = { k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 }[end] ?? (Number(end.slice(1)) || 0);
    return Number(number) * 10 ** power < 9e20;
  })
  .map(({ number, end }) => number + end);
const numbers = fc.oneof(fc.nat(), fc.double({ min: 0, max: 1e15, noNaN: true }));
const given = [
  ...["1.953125Ki", "0.9765625Ki", "8Ei", "16Ei", "999E", "1024Ki", "1000Ki", "1.500", "1e0"],
  ...fc.sample(fc.oneof({ arbitrary: texts, weight: 5 }, { arbitrary: numbers, weight: 1 }), {
    seed: 1,
    numRuns: 2000,
  }),
];

test("the server reads every value as the same amount, and rewrites it to the same text", async () => {
  const theirs = await stored(given);
  const rows = given.map((value, at) => ({ value, theirs: theirs[at], ours: String(quantity(value)) }));
  expect(rows.filter(({ value, theirs }) => quantity(value).compare(theirs) !== 0)).toEqual([]);

  // The server's test for "canonical already" is loose, so it keeps some texts as they came, such as +1 and 1.500.
  const rewritten = rows.filter(({ value, theirs }) => theirs !== String(value));
  expect(rewritten.length).toBeGreaterThan(1000);
  expect(rewritten.filter(({ ours, theirs }) => ours !== theirs)).toEqual([]);
  const kept = rows.filter(({ value, theirs, ours }) => theirs === String(value) && ours !== theirs);
  expect(kept.filter(({ theirs }) => !/^[+0]|\.|[eE][-+]?\d/.test(theirs))).toEqual([]);
});

test("the server stores our text unchanged, also for results", async () => {
  const values = given.map((value) => quantity(value));
  const small = values.filter((value) => value.compare("100E") < 0);
  const results = small.slice(1).map((value, at) => (at % 2 ? value.add(small[at]) : value.multiply(1.5)));
  for (const batch of [values, results]) expect(await stored(batch)).toEqual(batch.map(String));
});
