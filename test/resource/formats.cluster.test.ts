// A differential test: whatever the validator accepts for a format or a bound, the API server must accept too.
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { InvalidError } from "../../src/core/errors.js";
import { defineResource } from "../../src/resource/define-resource.js";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();

/** Gives the server each schema's accepted candidates, and returns what it refuses. */
async function refused(kind, schemas, candidates) {
  const names = Object.keys(schemas);
  const fields = names.map((name, at) => [`f${at}`, z.array(schemas[name]).optional()]);
  const resource = defineResource({
    group: "formats.resource.test",
    version: "v1",
    kind,
    plural: `${kind.toLowerCase()}s`,
    scope: "Cluster",
    spec: z.object(Object.fromEntries(fields)),
  });
  await cluster.serve(resource);
  const refusals = {};
  for (const [at, name] of names.entries()) {
    const values = [...new Set(candidates)].filter((value) => schemas[name].safeParse(value).success);
    expect(values, `${name} accepts no candidate`).not.toEqual([]);
    const body = { metadata: { name: "a" }, spec: { [`f${at}`]: values } };
    await cluster.client.create(resource, body, { dryRun: true }).catch((error) => {
      if (!(error instanceof InvalidError)) throw error;
      refusals[name] = error.message.slice(0, 400);
    });
  }
  return refusals;
}

const examples = [
  ...["redis-master", "a", "a.b", "1.example", "example.com.", "xn--bcher-kva.example", "a-b.c-d", "A1.b2"],
  ...[
    "https://example.com/a?b#c",
    "mailto:a@b.co",
    "urn:isbn:1",
    "http://a/%zz",
    "s3://b/k y",
    "http://[::1]:80",
  ],
  ...["a@example.com", "a.b+c'd@e-f.example.org", "a_@b.co", "ü@example.com", "a..b@c.de", '"a b"@c.de'],
  ...["0.0.0.0", "192.168.1.10", "::", "::1", "::ffff:1.2.3.4", "2001:db8::8a2e:370:7334", "1:2:3:4:5:6:7:8"],
  ...[
    "10.0.0.0/8",
    "10.1.2.3/32",
    "2001:db8::/32",
    "::/0",
    "::ffff:1.2.3.4/96",
    "00:1a:2b:3c:4d:5e",
    "00-1A-2B-3C-4D-5E",
  ],
  ...[1, 4, 6, 7].map((version) => `123e4567-e89b-${version}2d3-a456-426614174000`),
  ...["00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"],
  ...["2028-02-29", "0000-01-01", "12:30", "23:59:59.123", "P1Y2M3DT4H5M6.5S", "P2W", "PT0S"],
  ...["T10:20Z", "T10:20:30Z", "T10:20:30.123456789012Z", "T10:20:30+02:00", "T10:20:30", "T10:20-23:59"].map(
    (time) => `2030-01-02${time}`,
  ),
  ...["", "YQ==", "YWI=", "YWJj", "a-_b", "deadBEEF", "+14155552671", "😀", "👩‍👩‍👧", "abc", "ABC", "é"],
  ...[
    "01ARZ3NDEKTSV4RRFFQ69G5FAV",
    "V1StGXR8_Z5jdHi6B-myT",
    "cjld2cjxh0000qzrmn831i7rn",
    "9m4e2mr0ui3e8a215n4g",
  ],
  ...["0ujtsYcgvSTl8PAuAdqWYSMnLOv", "d41d8cd98f00b204e9800998ecf8427e", "eyJhbGciOiJIUzI1NiJ9.e30.c2ln"],
];

const strings = {
  hostname: z.hostname(),
  url: z.url(),
  httpUrl: z.httpUrl(),
  email: z.email(),
  "html5 email": z.email({ pattern: z.regexes.html5Email }),
  "unicode email": z.email({ pattern: z.regexes.unicodeEmail }),
  ipv4: z.ipv4(),
  ipv6: z.ipv6(),
  cidrv4: z.cidrv4(),
  cidrv6: z.cidrv6(),
  mac: z.mac(),
  "mac with dashes": z.mac({ delimiter: "-" }),
  uuid: z.uuid(),
  uuidv4: z.uuidv4(),
  uuidv6: z.uuidv6(),
  uuidv7: z.uuidv7(),
  guid: z.guid(),
  date: z.iso.date(),
  time: z.iso.time(),
  duration: z.iso.duration(),
  datetime: z.iso.datetime(),
  "datetime with offset": z.iso.datetime({ offset: true }),
  "local datetime": z.iso.datetime({ local: true }),
  "datetime in minutes": z.iso.datetime({ precision: -1 }),
  base64: z.base64(),
  base64url: z.base64url(),
  hex: z.hex(),
  md5: z.hash("md5"),
  e164: z.e164(),
  emoji: z.emoji(),
  ulid: z.ulid(),
  nanoid: z.nanoid(),
  cuid: z.cuid(),
  cuid2: z.cuid2(),
  xid: z.xid(),
  ksuid: z.ksuid(),
  jwt: z.jwt(),
  lowercase: z.string().lowercase(),
  uppercase: z.string().uppercase(),
  startsWith: z.string().startsWith("a."),
  endsWith: z.string().endsWith("=="),
  includes: z.string().includes("+"),
  "min(2)": z.string().min(2),
  "max(2)": z.string().max(2),
  "length(2)": z.string().length(2),
};

test("the server accepts every string that a format accepts", async () => {
  const edit = fc.tuple(fc.nat(40), fc.nat(2), fc.constantFrom("", ..."09afzAZ-_.:/%+ é"));
  const edited = fc
    .tuple(fc.constantFrom(...examples), fc.array(edit, { minLength: 1, maxLength: 2 }))
    .map(([text, edits]) =>
      edits
        .reduce((all, [at, cut, put]) => all.toSpliced(at % (all.length + 1), cut, put), [...text])
        .join(""),
    );
  const candidates = [...examples, ...fc.sample(edited, { seed: 1, numRuns: 3000 })];
  expect(await refused("Text", strings, candidates)).toEqual({});
});

test("the server accepts every number that a bound accepts", async () => {
  const types = {
    number: z.number(),
    int: z.int(),
    float32: z.float32(),
    float64: z.float64(),
    int32: z.int32(),
  };
  const numbers = { ...types, uint32: z.uint32() };
  for (const [name, type] of Object.entries(types)) {
    for (const bound of [-2.5, -0.5, 0, 0.5, 2, 2.5]) {
      for (const rule of ["gt", "gte", "lt", "lte"]) numbers[`${name}.${rule}(${bound})`] = type[rule](bound);
    }
    for (const step of [0.01, 0.5, 2.5, 3]) numbers[`${name}.multipleOf(${step})`] = type.multipleOf(step);
    numbers[`${name} within 1e20`] = type.gt(-1e20).lte(1e20);
    numbers[`${name} within 3e9`] = type.gte(-3e9).lt(3e9);
  }
  const hundredths = fc.integer({ min: -600, max: 600 }).map((count) => count / 100);
  const candidates = [
    ...[-3, -2.5, -2, -1, 0, 1, 2, 2.5, 3, 5, 0.1 + 0.2, 1e-9, 2 ** 31 - 1, -(2 ** 31), 2 ** 32 - 1, 2 ** 40],
    ...fc.sample(hundredths, { seed: 1, numRuns: 200 }),
  ];
  expect(await refused("Figure", numbers, candidates)).toEqual({});
});

test("a bound that is rewritten for the server still keeps out what it names", async () => {
  const resource = defineResource({
    group: "formats.resource.test",
    version: "v1",
    kind: "Bound",
    plural: "bounds",
    scope: "Cluster",
    spec: z.object({ real: z.number().gt(-2.5).lt(2.5), whole: z.int().gt(-2.5).lt(2.5) }).partial(),
  });
  await cluster.serve(resource);
  for (const spec of [{ real: 2.5 }, { real: -2.5 }, { real: 3 }, { whole: 3 }, { whole: -3 }]) {
    const creating = cluster.client.create(resource, { metadata: { name: "a" }, spec }, { dryRun: true });
    await expect(creating).rejects.toThrow(InvalidError);
  }
});
