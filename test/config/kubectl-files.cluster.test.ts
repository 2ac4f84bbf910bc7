import { delimiter } from "node:path";
import fc from "fast-check";
import { describe, expect, inject, test } from "vitest";
import { stringify } from "yaml";
import { ConfigError } from "../../src/config/config.js";
import { makeAuthority } from "../support/certificates.js";
import { base64, runKubectl, sandbox } from "./support.js";

const { cert } = await makeAuthority();

/** `config view` only reads files, so these servers are never contacted. */
async function bothReadings(box, paths, context?) {
  const env = { KUBECONFIG: paths.join(delimiter), HOME: box.root };
  const args = [
    "config",
    "view",
    "--raw",
    "--minify",
    "-o",
    "json",
    ...(context ? ["--context", context] : []),
  ];
  const output = await runKubectl(inject("cluster").kubectl, args, env);
  const view = output && JSON.parse(output);
  const [cluster, user] = [view?.clusters?.[0].cluster, view?.users?.[0].user];
  const kubectl = cluster?.server
    ? {
        server: cluster.server,
        namespace: view.contexts[0].context.namespace ?? "default",
        insecure: cluster["insecure-skip-tls-verify"],
        ca: cluster["certificate-authority-data"],
        token: user?.token,
        groups: user?.["as-groups"],
      }
    : "refused";
  const keelson = await box.load({ context }, env).then(
    (config) => ({
      server: config.server,
      namespace: config.namespace,
      insecure: config.insecureSkipTlsVerify,
      ca: config.ca && base64(config.ca),
      token: config.user?.token,
      groups: config.user?.impersonate?.groups,
    }),
    (error) => (error instanceof ConfigError ? "refused" : Promise.reject(error)),
  );
  return { kubectl, keelson };
}

const file = ({ top = "", cluster = "", user = "token: abc", users = "" } = {}) => `${top}
clusters:
- name: c
  cluster:
    server: https://127.0.0.1:1
    ${cluster}
users:
- name: u
  user:
    ${user}
${users}
contexts:
- name: x
  context: {cluster: c, user: u, namespace: team}
current-context: x
`;
const utf16 = (text) => Buffer.from(`\uFEFF${text}`, "utf16le");
const caLines = base64(cert).match(/.{1,64}/g);
const json = JSON.stringify(
  {
    clusters: [{ name: "c", cluster: { server: "https://127.0.0.1:1" } }],
    contexts: [{ name: "x", context: { cluster: "c" } }],
    "current-context": "x",
  },
  null,
  "\t",
);

const accepted = {
  "no kind or apiVersion": file(),
  "a UTF-8 mark and CRLF": `\uFEFF${file({ top: "kind: Config" }).replaceAll("\n", "\r\n")}`,
  "lone carriage returns": file().replaceAll("\n", "\r"),
  "UTF-16LE": utf16(file({ user: "token: zoë" })),
  "UTF-16BE": utf16(file()).swap16(),
  "JSON indented with tabs": json,
  "a directive and a broken second document": `%YAML 1.1\n---${file()}---\ncurrent-context: [\n`,
  "null and empty fields": file({
    top: "preferences:\nextensions: ~\nkind:",
    cluster: "certificate-authority: ''\n    certificate-authority-data:",
    user: "token: null\n    exec: null\n    as-groups:",
  }),
  "a null entry": file({ users: "-" }),
  "an empty user": file({ user: "" }),
  "unknown and miscased keys": file({ top: "colour: 1\n7: x", user: "Token: abc\n    token-file: x" }),
  "a repeated key": file({ top: "current-context: other", user: "token: first\n    token: last" }),
  "yes for true": file({ cluster: "insecure-skip-tls-verify: yes" }),
  "Off for false": file({ cluster: "insecure-skip-tls-verify: Off" }),
  "scalars that stay text": file({
    user: "as: me\n    as-groups: [2001-01-01, 1:30, 0x, 1.2.3, yEs, _1, 1e999, 'no', !!str 12, !x 5, =, ., +, ~]",
  }),
  "a merge, which overrides earlier keys": file({
    top: "a: &a {token: merged}",
    user: "token: own\n    <<: *a",
  }),
  "a merge in brackets, after a key": file({ user: "{ token: own, <<: { token: merged } }" }),
  "a list of merges": file({ top: "a: &a {token: a}\nb: &b {token: b}", user: "<<: [*a, *b]" }),
  "a key after a merge": file({ top: "a: &a {token: merged}", user: "<<: *a\n    token: own" }),
  "base64 in lines": file({ cluster: `certificate-authority-data: |\n      ${caLines.join("\n      ")}` }),
  "a comment that touches a quote": file({ user: 'token: "abc"# note' }),
  "a tab after a colon": file({ user: "token:\tabc\t" }),
  "an unindented list in brackets": file({ user: 'as: me\n    as-groups: [\n"a",\n    "b",\n]' }),
  "unindented lines in quotes": file({
    user: "token: \"a\\\nb\nc\"\n    as: 'it''s\nme'\n    as-groups: [g]",
  }),
  "a block that ends the file": `${file()}users:\n- name: u\n  user:\n    token: |\n      abc`,
  "a boolean tag": file({ cluster: 'insecure-skip-tls-verify: !!bool "true"' }),
  "a binary tag": file({ user: `token: !!binary ${base64("abc")}` }),
  "a broken user that is not in use": file({ users: "- {name: v, user: {client-certificate: /missing}}" }),
};

const refused = {
  "an empty file": "",
  "only comments": "# nothing\n",
  "a list": "- a\n",
  "another kind": file({ top: "kind: Pod" }),
  "another version": file({ top: "apiVersion: v2" }),
  "a repeated name": file({ users: "- {name: u, user: {}}" }),
  "a number for text": file({ user: "token: 1_000" }),
  "an exponent for text": file({ user: "token: 12e3" }),
  "a boolean for text": file({ user: "token: n" }),
  "text for a boolean": file({ cluster: 'insecure-skip-tls-verify: "true"' }),
  "base64 with spaces": file({ cluster: `certificate-authority-data: ${caLines.join("\n      ")}` }),
  "a tab for indentation": file().replace("    server", "\tserver"),
  "Latin-1": Buffer.from(file({ top: "# zoë" }), "latin1"),
  "UTF-16 without a mark": Buffer.from(file(), "utf16le"),
  "a template": file({ user: "token: {{ token }}" }),
  "an open quote": file({ user: 'token: "abc' }),
  "an open bracket": file({ user: "as-groups: [a" }),
  "an alias of itself": file({ top: "a: &a [*a]" }),
};

describe.each([
  ["accept", accepted],
  ["refuse", refused],
])("kubectl and keelson both %s", (verdict, cases) => {
  test.each(Object.entries(cases))("%s", async (_, content) => {
    const box = await sandbox();
    const { kubectl, keelson } = await bothReadings(box, [await box.write("config", content)]);
    expect(kubectl === "refused").toBe(verdict === "refuse");
    expect(keelson).toEqual(kubectl);
  });
});

test("several files merge as kubectl merges them", async () => {
  const box = await sandbox();
  const name = fc.constantFrom("a", "b");
  const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 3 });
  const entries = (kind, body) =>
    fc.uniqueArray(fc.record({ name, [kind]: body }), { selector: (entry) => entry.name, maxLength: 2 });
  const oneFile = fc.record({
    "current-context": fc.constantFrom("a", "b", "a", "b", "", null),
    clusters: entries(
      "cluster",
      fc.record({
        server: fc.integer({ min: 1000, max: 9999 }).map((port) => `https://127.0.0.1:${port}`),
        "insecure-skip-tls-verify": maybe(fc.boolean()),
      }),
    ),
    users: entries("user", fc.record({ token: maybe(fc.nat().map((n) => `t${n}`)) })),
    contexts: entries("context", fc.record({ cluster: name, user: name, namespace: maybe(name) })),
  });
  // `config view --minify` refuses an undefined user, so the last file defines both, to waste fewer runs.
  const last = await box.write("last", { users: [{ name: "a" }, { name: "b" }] });
  let loaded = 0;

  await fc.assert(
    fc.asyncProperty(
      fc.array(oneFile, { minLength: 3, maxLength: 3 }),
      fc.array(fc.constantFrom("0", "1", "2", "0", "1", "2", "missing", ""), { minLength: 2, maxLength: 6 }),
      maybe(name),
      async (files, order, context) => {
        for (const [at, content] of files.entries()) await box.write(String(at), stringify(content));
        const paths = [...order.map((entry) => entry && box.path(entry)), last];
        const { kubectl, keelson } = await bothReadings(box, paths, context);
        expect(keelson).toEqual(kubectl);
        if (kubectl !== "refused") loaded++;
      },
    ),
    { seed: 20, numRuns: 40 },
  );
  expect(loaded).toBeGreaterThan(10);
});
