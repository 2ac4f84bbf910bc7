import yaml, { type Document } from "yaml";
import { indentContinuations } from "../../config/yaml/layout.js";
import { resolvePlainScalar } from "../../config/yaml/scalars.js";
import { UsageError } from "../../core/errors.js";

const likelyCauses = [
  [/^ *\{\{/m, "If it is a Helm template, render it first."],
  [/^ *\t/m, "Indent with spaces, not tabs."],
  [/(^ *|:)\u00a0/m, "It has no-break spaces, as text copied from a web page does. Replace them."],
] as const;

/** The documents of a YAML or JSON text, with the values that kubectl would read. */
export function parseDocuments(text: string, source: string): unknown[] {
  const clean = text.replace(/^\uFEFF/gm, "").replace(/\r\n?/g, "\n");
  // YAML would take such a start for text, and the CRD after it would go unnoticed.
  const [, stray] = /^\s*(```|\/\/|\/\*)/.exec(clean) ?? [];
  if (stray)
    throw new UsageError(`${source} starts with ${stray}, which is not YAML or JSON. Remove that line.`);
  return parseJsonStream(clean) ?? parseYamlStream(clean, source);
}

/** One JSON value, or several as jq prints them. This is far cheaper than reading them as YAML. */
function parseJsonStream(text: string): unknown[] | undefined {
  if (!/^\s*[{[]/.test(text)) return undefined;
  for (const parts of [[text], text.split(/(?<=\})\n+(?=\{)/)]) {
    try {
      return parts.map((part): unknown => JSON.parse(part));
    } catch {
      // It may be YAML in flow style, and if not, that parser says where the mistake is.
    }
  }
  return undefined;
}

function parseYamlText(text: string) {
  const lineCounter = new yaml.LineCounter();
  const documents = yaml.parseAllDocuments(text, {
    schema: "failsafe",
    merge: true,
    uniqueKeys: false,
    strict: false,
    prettyErrors: false,
    logLevel: "silent",
    lineCounter,
  });
  return { documents: [...documents], lineCounter };
}

/** Published CRDs do rely on Go's leniency about indentation. A document too large to repair is left as it is. */
function repairIndentation(text: string, source: string): string {
  const repair = (document: string) => {
    try {
      return indentContinuations(yaml, document, source);
    } catch {
      return document;
    }
  };
  return text
    .split(/^(?=---\s)/m)
    .map(repair)
    .join("");
}

function parseYamlStream(text: string, source: string): unknown[] {
  const asWritten = parseYamlText(text);
  const isValid = asWritten.documents.every(({ errors }) => errors.length === 0);
  const { documents, lineCounter } = isValid ? asWritten : parseYamlText(repairIndentation(text, source));
  const refuse = (offset: number, problem: string) => {
    const { line, col } = lineCounter.linePos(offset);
    const remedy = likelyCauses.find(([sign]) => sign.test(text))?.[1] ?? "Check the indentation and quotes.";
    return new UsageError(`${source}:${line}:${col}: this is not valid YAML or JSON (${problem}). ${remedy}`);
  };
  return documents.map((document) => {
    const [error] = document.errors;
    // Messages may quote the source, and a bundle of manifests may hold Secrets.
    if (error) throw refuse(error.pos[0], error.code.toLowerCase().replaceAll("_", " "));
    try {
      return valueOf(document);
    } catch {
      throw refuse(document.range[0], "an alias in this document has no anchor, or expands too far");
    }
  });
}

function valueOf(document: Document): unknown {
  yaml.visit(document, {
    Scalar(_, node) {
      const isText = node.tag === "tag:yaml.org,2002:str" || node.type !== "PLAIN";
      if (!isText && typeof node.value === "string") node.value = resolvePlainScalar(node.value);
    },
  });
  return document.toJS({ maxAliasCount: 1000 });
}
