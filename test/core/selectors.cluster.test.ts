import fc from "fast-check";
import { ApiError, UsageError } from "keelson";
import { Secret } from "keelson/kinds";
import { beforeAll, expect, test } from "vitest";
import { formatFields, matchesFields, parseFields } from "../../src/core/fields.js";
import { formatLabels, matchesLabels, parseLabels } from "../../src/core/labels.js";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();
let namespace;
let objects;

beforeAll(async () => {
  namespace = await cluster.namespace();
  const variants = [
    [undefined, "Opaque"],
    [{ a: "" }, "x"],
    [{ a: "x", b: "5" }, "x,y"],
    [{ a: "5", in: "notin" }, "x=y"],
    [{ a: "007", "example.com/b": "x" }, "x\\y"],
    [{ b: "9223372036854775808", constructor: "x" }, "x y"],
    [{ a: "in", b: "9223372036854775807" }, "x!"],
  ];
  objects = await Promise.all(
    variants.map(([labels, type], at) =>
      cluster.client.create(Secret, {
        metadata: { namespace, name: `s${at}`, labels },
        type,
        stringData: { key: "value" },
      }),
    ),
  );
});

const names = (list) => list.map(({ metadata }) => metadata.name).sort();

/** The text goes to the server as it is, past our parser. */
async function serverVerdict(parameter, text) {
  const query = new URLSearchParams({ [parameter]: text });
  try {
    const reply = await cluster.client.request(`/api/v1/namespaces/${namespace}/secrets?${query}`);
    return names((await reply.json()).items);
  } catch (error) {
    if (error instanceof ApiError && error.code === 400) return "refused";
    throw error;
  }
}

function tryParsing(parse, text) {
  try {
    return parse(text);
  } catch (error) {
    if (error instanceof UsageError) return undefined;
    throw error;
  }
}

const oneOf = fc.constantFrom;
const joined = (separator, ...parts) => fc.tuple(...parts).map((texts) => texts.join(separator));
const listOf = (item, minLength) => fc.array(item, { minLength, maxLength: 3 }).map((items) => items.join());

/** Well-formed text, half the time with something put in or written over somewhere. */
function damaged(text, junk) {
  const damage = ([whole, at, length, insert]) => {
    const cut = at % (whole.length + 1);
    return whole.slice(0, cut) + insert + whole.slice(cut + length);
  };
  return fc.oneof(text, fc.tuple(text, fc.noBias(fc.nat(200)), fc.nat(1), junk).map(damage));
}

test("label selectors are accepted, and match, as on the server", async () => {
  const key = oneOf("a", "a", "b", "in", "notin", "constructor", "example.com/b", "k".repeat(63));
  const value = oneOf(
    "",
    "x",
    "5",
    "7",
    "007",
    "in",
    "notin",
    "9223372036854775807",
    "9223372036854775808",
    "v".repeat(63),
  );
  const term = fc.oneof(
    joined("", oneOf("", "!", "! "), key),
    joined("", key, oneOf("=", "==", "!=", " = ", ">", "<"), value),
    joined("", key, oneOf(" in (", " notin (", " in( "), listOf(value, 0), oneOf(")")),
  );
  const junk = oneOf("", ...",,()!=<> \t\n/.-_+Aé*&");
  const tally = { refused: 0, matched: 0 };
  const property = fc.asyncProperty(damaged(listOf(term, 1), junk), async (text) => {
    const selector = tryParsing(parseLabels, text);
    const ours = selector
      ? names(objects.filter(({ metadata }) => matchesLabels(selector, metadata.labels)))
      : "refused";
    // The server trips over some runs of commas before a ")". We allow them all, and never send one.
    if (!/,\s*,\s*\)/.test(text)) expect(ours).toEqual(await serverVerdict("labelSelector", text));
    if (selector) expect(await serverVerdict("labelSelector", formatLabels(selector))).toEqual(ours);
    if (ours.length > 0) tally[selector ? "matched" : "refused"]++;
  });
  const examples = ["", " ", "a in ()", "a in (,)", "a in (x,,)", "a in (,,x)", "a,", ",a", "!a=x"].map(
    (text) => [text],
  );
  await fc.assert(property, { seed: 1, numRuns: 400, examples });
  expect(Math.min(tally.refused, tally.matched)).toBeGreaterThan(30);
});

test("field selectors are accepted, and match, as on the server", async () => {
  const value = oneOf("", "s1", "x", "x\\,y", "x\\=y", "x\\\\y", "x y", "x!", "Opaque");
  const term = joined("", oneOf("type", "type", "metadata.name"), oneOf("=", "==", "!=", "!="), value);
  const tally = { refused: 0, matched: 0 };
  const property = fc.asyncProperty(damaged(listOf(term, 1), oneOf("", ...",=!\\ é")), async (text) => {
    const selector = tryParsing(parseFields, text);
    const theirs = await serverVerdict("fieldSelector", text);
    if (theirs.length > 0) tally[theirs === "refused" ? "refused" : "matched"]++;
    if (!selector) return void expect(theirs).toBe("refused");
    // Only the server knows which fields a kind has.
    const isKnown = selector.every(({ path }) => path === "type" || path === "metadata.name");
    const ours = isKnown ? names(objects.filter((object) => matchesFields(selector, object))) : "refused";
    expect(await serverVerdict("fieldSelector", formatFields(selector))).toEqual(ours);
    // Spaces around a field's name are ours to allow, as they are never sent.
    if (!/(^|,) |^[^=]* !?=|,[^=]* !?=/.test(text)) expect(theirs).toEqual(ours);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
  expect(Math.min(tally.refused, tally.matched)).toBeGreaterThan(30);
});
