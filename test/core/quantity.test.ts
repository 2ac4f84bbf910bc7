import fc from "fast-check";
import { quantity, UsageError } from "keelson";
import { expect, test } from "vitest";

test.each([
  ["1.5Gi", "1536Mi"],
  ["1024Mi", "1Gi"],
  ["0.5", "500m"],
  [0.1, "100m"],
  [2000, "2k"],
  [2n ** 63n - 1n, "9223372036854775807"],
  [1e-7, "100e-9"],
  ["+01.500", "1500m"],
  ["-0", "0"],
  ["1E", "1E"],
  ["1E3", "1e3"],
  ["1e-999", "1e-9"],
  ["-0.1n", "-1n"],
  ["0.5Ki", "512"],
  ["1.953125Ki", "2k"],
  ["8Ei", "9223372036854775807"],
])("%s is written as %s", (given, text) => {
  const amount = quantity(given);
  expect([amount.toString(), `${amount}`, JSON.stringify(amount)]).toEqual([text, text, `"${text}"`]);
});

test("arithmetic is exact, and keeps the notation", () => {
  const results = [
    quantity(0.1).add(0.2),
    quantity("1Gi").add("512Mi"),
    quantity(0).add("1Gi"),
    quantity("1Gi").subtract(quantity("2Gi")),
    quantity("4Gi").multiply(0.75),
    quantity("100m").multiply(3n),
    quantity("1").multiply(1.1),
    quantity("1n").multiply(0.5),
    quantity("9007199254740992").add(1),
    quantity("7Ei").add("7Ei"),
  ];
  expect(results.join(" ")).toBe(
    "300m 1536Mi 1Gi -1Gi 3Gi 300m 1100m 1n 9007199254740993 16140901064495857664",
  );
});

test("it compares and converts across notations", () => {
  expect(["9Gi", "10240Mi", "11G"].map((other) => quantity("10Gi").compare(other))).toEqual([1, 0, -1]);
  expect(["1Ki", "1100m", "-1100m"].map((text) => quantity(text).toNumber())).toEqual([1024, 1.1, -1.1]);
  expect(["1Ki", "1100m", "-1100m"].map((text) => quantity(text).toBigInt())).toEqual([1024n, 2n, -2n]);
});

test("it is immutable, and cannot be compared wrongly by accident", () => {
  const size = quantity("10Gi");
  size.add("1Gi");
  expect(size).toEqual(quantity("10Gi"));
  expect(size).not.toEqual(quantity("11Gi"));
  expect(Object.isFrozen(size)).toBe(true);
  expect(() => size < quantity("9Gi")).toThrow("Use compare()");
});

test.each([
  ...["", "lots", "1GB", "1K", "1ki", " 1", "1\n", ".", "Gi", "1e", "1e1.5", "0x10", NaN, Infinity].map(
    (value) => [value, "is not a quantity"],
  ),
  ["1e1000000000", "exponent"],
  ["1e-1000000000", "exponent"],
  ["1000E", "too large"],
  [-1e21, "too large"],
  [undefined, "got undefined"],
  [null, "got null"],
  [["1"], "got object"],
])("%j is refused", (value, message) => {
  expect(() => quantity(value)).toThrow(UsageError);
  expect(() => quantity(value)).toThrow(message);
});

test("long texts, results out of range and bad factors are refused", () => {
  expect(() => quantity("1".repeat(1_000_000))).toThrow(/^quantity: the text has 1000000 characters.{0,30}$/);
  expect(() => quantity("999E").add("1E")).toThrow("too large");
  expect(() => quantity(1).multiply(1e300)).toThrow("too large");
  for (const factor of [NaN, "2", undefined])
    expect(() => quantity(1).multiply(factor)).toThrow("finite number");
});

test("arithmetic agrees with that of integers, and a result's text gives the result again", () => {
  const scales = {
    n: 1n,
    m: 10n ** 6n,
    "": 10n ** 9n,
    e3: 10n ** 12n,
    G: 10n ** 18n,
    Mi: 2n ** 20n * 10n ** 9n,
  };
  const amount = fc
    .tuple(fc.bigInt(-(10n ** 8n), 10n ** 8n), fc.constantFrom(...Object.keys(scales)))
    .map(([digits, suffix]) => ({ text: `${digits}${suffix}`, nanos: digits * scales[suffix] }));
  const property = fc.property(amount, amount, fc.bigInt(-999n, 999n), (a, b, factor) => {
    const value = quantity(a.text);
    expect(value.compare(b.text)).toBe(Math.sign(Number(a.nanos - b.nanos)));
    for (const [result, nanos] of [
      [value.add(b.text), a.nanos + b.nanos],
      [value.subtract(b.text), a.nanos - b.nanos],
      [value.multiply(factor), a.nanos * factor],
    ]) {
      expect(result.compare(`${nanos}n`)).toBe(0);
      expect(quantity(String(result)).compare(result)).toBe(0);
      expect(String(quantity(String(result)))).toBe(String(result));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
