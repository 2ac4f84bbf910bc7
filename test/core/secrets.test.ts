import { inspect } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { redactorFor } from "../../src/client/call/redact.js";
import { wordFinder } from "../../src/core/find-words.js";
import { maskError, maskerForSecrets, maskFields, maskValues, SecretMasker } from "../../src/core/secrets.js";
import { hideSecrets } from "../../src/testing/explore/difference.js";

const base64 = (text) => Buffer.from(text).toString("base64");
const secret = (fields) => ({ apiVersion: "v1", kind: "Secret", metadata: { name: "a" }, ...fields });
const stored = (value) => secret({ data: { key: base64(value) } });
const written = (value) => secret({ stringData: { key: value } });
const refusalOf = (object) =>
  redactorFor("/api/v1/namespaces/a/secrets", Buffer.from(JSON.stringify(object)), { headers: {} });

const maskers = {
  "a Secret's data": (value, text) => maskValues([stored(value)], text),
  "a Secret's stringData": (value, text) => maskValues([written(value)], text),
  "an error's cause": (value, text) =>
    maskError([stored(value)], new Error("", { cause: new Error(text) })).cause.message,
  "a refusal of data": (value, text) => refusalOf(stored(value))(text),
  "a refusal of stringData": (value, text) => refusalOf(written(value))(text),
  "an exploration's report": (value, text) =>
    hideSecrets(text, new Set([base64(value)])).replaceAll("<hidden>", "[redacted]"),
};

test.each(Object.entries(maskers))("every spelling of a value is masked in %s", (_, mask) => {
  expect(mask("hunter2&TOP", String.raw`denied: "hunter2\u0026TOP"`)).toBe('denied: "[redacted]"');
  expect(mask("first line\n  second line\n", "at second line")).toBe("at [redacted]");
  expect(mask("abc", "abc is too short to mask")).toBe("abc is too short to mask");

  const goEscapes = { "&": "\\u0026", "<": "\\u003c", ">": "\\u003e", "\u2028": "\\u2028" };
  const json = (text) => JSON.stringify(text).slice(1, -1);
  const goJson = (text) => [...text].map((character) => goEscapes[character] ?? json(character)).join("");
  const values = fc.string({ unit: fc.constantFrom(...'ab1&<>"\\/ \n\t\u2028é😀$'), minLength: 4 });
  const spellings = fc.constantFrom(String, base64, json, goJson, encodeURIComponent);
  const property = fc.property(values, spellings, (value, spell) => {
    expect(mask(value, `(${spell(value)})(${spell(value)})`)).toBe("([redacted])([redacted])");
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("values that overlap leave no remainder, and the mask is not masked again", () => {
  expect(maskValues([stored("abcdef"), stored("defghi")], "abcdefghi!")).toBe("[redacted]!");
  expect(maskValues([stored("hunter2"), stored("dact")], "hunter2")).toBe("[redacted]");
});

test("a value with half a surrogate pair is masked", () => {
  expect(maskValues([written("abcd\ud800")], "is abcd\ud800")).toBe("is [redacted]");
});

test("the piece of its input that JSON.parse quotes is masked", () => {
  for (const value of ["hunter2", `{"a": "${"x".repeat(40)}", "b": hunter2, "c": "${"y".repeat(40)}"}`]) {
    const parse = () => {
      try {
        JSON.parse(value);
      } catch (error) {
        throw maskError([stored(value)], error);
      }
    };
    expect(parse).toThrow(/^Unexpected token 'h', \[redacted\] is not valid JSON$/);
  }
});

test("an error that quotes no Secret is passed on as it is", () => {
  const error = new Error('"a" is missing');
  error.cause = error;
  expect(maskError([stored("hunter2")], error)).toBe(error);
});

test("the search covers just what a search for each word covers", () => {
  const letters = (minLength, maxLength) =>
    fc.string({ unit: fc.constantFrom("a", "a", "b", "c"), minLength, maxLength, size: "max" });
  const property = fc.property(fc.array(letters(1, 6)), fc.array(letters(0, 40)), (words, texts) => {
    const find = wordFinder(words);
    for (const text of texts) {
      const expected = new Set();
      for (const word of words) {
        for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
          for (let n = 0; n < word.length; n++) expected.add(at + n);
        }
      }
      const covered = find(text).flatMap(({ start, end }) =>
        Array.from({ length: end - start }, (_, n) => start + n),
      );
      expect(covered).toEqual([...expected].sort((a, b) => a - b));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

// Nothing here is timed. At these sizes, a search of quadratic cost would outlast the limit for a hang.
test("long texts and large Secrets are masked", () => {
  const json = '{"a":"b"},'.repeat(200_000);
  expect(maskValues([stored("hunter2")], `${json}hunter2`) === `${json}[redacted]`).toBe(true);

  const lines = Array.from({ length: 20_000 }, (_, n) => `key-${n};`);
  const masked = maskValues([stored(lines.join("\n"))], lines.join(" "));
  expect(masked === lines.map(() => "[redacted]").join(" ")).toBe(true);

  const run = "a".repeat(100_000);
  expect(maskValues([written(`${run}b${run}`)], run.repeat(10)).length).toBe(1_000_000);
});

test("no part of an error quotes a value, however the error is put together", () => {
  const text = fc.constantFrom("plain", "is hunter2!", base64("hunter2"));
  const { error } = fc.letrec((tie) => ({
    any: fc.oneof(
      { maxDepth: 4 },
      text,
      text.map((each) => [Buffer.from(each), new Set([each]), new URL(`https://a.test/${each}`)]),
      fc.array(tie("any"), { maxLength: 3 }),
      fc.dictionary(text, tie("any"), { maxKeys: 3 }),
      tie("error"),
    ),
    error: fc
      .tuple(text, text, fc.array(tie("any"), { maxLength: 2 }), tie("any"), tie("any"), fc.boolean())
      .map(([name, message, members, cause, field, isCircle]) => {
        const made = Object.assign(new AggregateError(members, message, { cause }), { name, field });
        return isCircle ? Object.assign(made, { self: made }) : made;
      }),
  }));
  const property = fc.property(error, (thrown) => {
    const printed = inspect(maskError([stored("hunter2")], thrown), { depth: null, showHidden: true });
    expect(printed).not.toMatch(/hunter2|aHVudGVyMg|68 75 6e/);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("what lies beyond the masker's reach is left out", () => {
  let chain = new Error("hunter2");
  for (let depth = 0; depth < 20_000; depth++) chain = new Error("Failed", { cause: chain });
  const crowd = new AggregateError([...Array(50_000).fill("fine"), "hunter2"]);
  for (const error of [chain, crowd]) {
    const printed = inspect(maskError([stored("hunter2")], error), { depth: null, maxArrayLength: null });
    expect(printed.includes("hunter2")).toBe(false);
  }
});

test("a value is masked as a form's field and as a URL's password", () => {
  const value = "p@ss w0rd!(x)/$&";
  const url = Object.assign(new URL("postgres://u@db/x"), { password: value });
  const text = `${new URLSearchParams({ pw: value })} ${url.href}`;
  expect(maskValues([stored(value)], text)).toBe("pw=[redacted] postgres://u:[redacted]@db/x");
});

test("an object is masked as it would be printed, so what its toJSON hides stays hidden", () => {
  class Login {
    #password = "hunter2";
    apiKey = "from the environment";
    toJSON() {
      return { password: this.#password };
    }
  }
  const url = new URL("https://example.com/");
  const fields = { login: new Login(), url, bytes: Buffer.from("hunter2") };
  expect(maskFields(maskerForSecrets([stored("hunter2")]), fields)).toEqual({
    login: { password: "[redacted]" },
    url,
    bytes: "[omitted]",
  });
});

test("a masked error is still of its built-in class", () => {
  expect(maskError([stored("hunter2")], new TypeError("hunter2"))).toBeInstanceOf(TypeError);
});

test("Secrets that are learnt one by one, between texts of any length, are masked as if all had been known", () => {
  const values = fc.array(fc.stringMatching(/^[ab]{4,7}(c{300})?$/), { minLength: 1, maxLength: 12 });
  const property = fc.property(values, fc.nat(2000), (values, padding) => {
    const masker = new SecretMasker();
    for (const [at, value] of values.entries()) {
      masker.add(stored(value));
      masker.mask("short");
      const known = values.slice(0, at + 1);
      const text = `${" ".repeat(padding)}${values.join("")} ${values.join(" ")}`;
      expect(masker.mask(text)).toBe(maskValues(known.map(stored), text));
      expect(masker.mask(value)).toBe("[redacted]");
    }
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
