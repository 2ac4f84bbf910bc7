import { Document, Scalar, visit } from "yaml";
import { unicodeEscape } from "../../core/json-encoding.js";

/** Text that every YAML reader takes for text. kubectl's reads YAML 1.1, where `no` is false and `1_0` is 10. */
const plain = /^(?!(y|n|yes|no|on|off|true|false|null)$)[a-z/]([\w./-]|[:,]\w|,? \w)*$/i;

/** JSON leaves these as they are, but YAML takes them for line breaks or refuses them. */
const unprintable = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

export function printYaml(objects: readonly object[]): string {
  return objects.map((object) => `---\n${printDocument(object)}`).join("");
}

/** One value, with no `---` before it. */
export function printDocument(value: unknown): string {
  const document = new Document(value, { aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_key, node) {
      if (typeof node.value === "string" && !plain.test(node.value)) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }).replace(unprintable, unicodeEscape);
}
