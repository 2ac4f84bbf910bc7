import { expect, inject, test } from "vitest";
import { parseDocuments } from "../../src/cli/types/documents.js";
import { readManifests } from "../../src/testing/manifests.js";
import { runKubectl, sandbox } from "./support.js";

const object = (spec) => `apiVersion: example.com/v1\nkind: A\nmetadata: { name: a }\nspec: ${spec}\n`;
const json = (spec) =>
  JSON.stringify({ apiVersion: "example.com/v1", kind: "A", metadata: { name: "a" }, spec }, null, 2);

/** Each file, with the `spec` of each of its objects. */
const cases = {
  "a merge after a key": [object("{ x: 2, <<: { x: 1 } }"), [{ x: 1 }]],
  "a key after a merge": [object("{ <<: { x: 1 }, x: 2 }"), [{ x: 2 }]],
  "a list of merges": [object("{ <<: [{ x: 1 }, { x: 2, z: 3 }] }"), [{ x: 1, z: 3 }]],
  "a quoted merge key": [object('{ "<<": { x: 1 } }'), [{ "<<": { x: 1 } }]],
  "plain scalars": [object("[no, 0755, 1_0, 1:30, 2001-01-01]"), [[false, 493, 10, "1:30", "2001-01-01"]]],
  tags: [object('[!!binary YWJj, !x 5, !!int "5", !!str 5]'), [["abc", "5", 5, "5"]]],
  "unindented lines in a later document": [`${object(1)}---\n${object("[\na,\n'b\nc']")}`, [1, ["a", "b c"]]],
  "empty documents": [`# note\n---\n---\n${object(1)}--- # note\n${object(2)}---`, [1, 2]],
  "joined files with byte order marks": [`\uFEFF${object(1)}---\n\uFEFF${object(2)}`, [1, 2]],
  "text after the end of a document": [`${object(1)}...\n${object(2)}`, [1]],
  "JSON as jq prints it": [`${json(1)}\n${json(2)}\n`, [1, 2]],
  "an alias of another document's anchor": [`${object("&a 1")}---\n${object("*a")}`, "refused"],
  "a template": [object("{{ size }}"), "refused"],
  "a merge of text": [object("{ <<: a }"), "refused"],
  "a control character": [object('"a\x01"'), "refused"],
};

test.each(Object.entries(cases))("kubectl, types and load agree on %s", async (_, [text, expected]) => {
  const box = await sandbox();
  const path = await box.write("manifest.yaml", text);
  const env = { KUBECONFIG: await box.write("config", "kind: Config"), HOME: box.root };
  // With `--local`, kubectl only reads the file and prints it.
  const args = ["label", "--local", "-f", path, "a=b", "-o", 'jsonpath={.spec}{"\\n"}'];
  const output = await runKubectl(inject("cluster").kubectl, args, env);
  const specs = async (read) => {
    try {
      return (await read()).filter(Boolean).map(({ spec }) => spec);
    } catch (error) {
      expect(error.message).toContain(`${path}:`);
      return "refused";
    }
  };

  expect({
    kubectl: output ? JSON.parse(`[${output.trim().split("\n").join()}]`) : "refused",
    types: await specs(() => parseDocuments(text, path)),
    load: await specs(() => readManifests("load", path)),
  }).toEqual({ kubectl: expected, types: expected, load: expected });
});
