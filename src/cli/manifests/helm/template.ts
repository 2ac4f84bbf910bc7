// Prints objects as Helm templates. An object is plain data, in which some parts are the markers of this file. All
// other text is printed so that Helm leaves it as it is.
import { printDocument } from "../yaml.js";

/**
 * Stand-ins for what only a release knows. They are valid names, so the code that makes the plain YAML takes them,
 * and they are replaced wherever they end up in a string.
 */
export const release = {
  name: "keelson0release0name0",
  namespace: "keelson0release0namespace0",
  serviceAccount: "keelson0release0account0",
};

const anyStandIn = new RegExp(Object.values(release).join("|"));

/** The result of a template expression, as data. */
class Computed {
  constructor(readonly expression: string) {}
}

/** Text that is followed by the result of an expression, which must be safe between double quotes. */
class Joined {
  constructor(
    readonly text: string,
    readonly expression: string,
  ) {}
}

/** An object, a field or an item that is there only if a condition holds. */
class Conditional {
  constructor(
    readonly condition: string,
    readonly content: unknown,
  ) {}
}

/** The items of a list in the values, as items of the list that holds this. */
class Spliced {
  constructor(readonly expression: string) {}
}

export const computed = (expression: string) => new Computed(expression);
export const joined = (text: string, expression: string) => new Joined(text, expression);
export const when = (condition: string, content: unknown) => new Conditional(condition, content);
export const itemsOf = (path: string) => new Spliced(`.Values.${path}`);
export const value = (path: string) => computed(`.Values.${path}`);

/** A value that is left out when it is empty. */
export const optional = (path: string) => when(`.Values.${path}`, value(path));

export const all = (...conditions: string[]) => combined("and", conditions);
export const any = (...conditions: string[]) => combined("or", conditions);

function combined(operator: string, conditions: readonly string[]): string {
  const operands = conditions.map((each) => (each.includes(" ") ? `(${each})` : each));
  return conditions.length === 1 ? conditions.join() : [operator, ...operands].join(" ");
}

/** A map of the values with our own entries added, which win. */
export function besides(path: string, own: Readonly<Record<string, string>>): Computed {
  const pairs = Object.entries(own).map(([key, expression]) => `"${key}" (${expression})`);
  return computed(`merge (dict ${pairs.join(" ")}) (.Values.${path} | default dict)`);
}

export class Printer {
  /** What each stand-in stands for. */
  readonly expressions: Readonly<Record<keyof typeof release, string>>;

  /** Named templates are shared with parent charts and subcharts, so theirs start with the chart's name. */
  constructor(chart: string) {
    this.expressions = {
      name: `include "${chart}.fullname" $`,
      namespace: "$.Release.Namespace",
      serviceAccount: `include "${chart}.serviceAccountName" $`,
    };
  }

  print(objects: readonly unknown[]): string {
    const lines = objects.flatMap((each) =>
      guarded(each, "", (object) => ["---", ...this.#block(object, "")]),
    );
    return `${lines.join("\n")}\n`;
  }

  /** The lines of a map or a list that is not empty. */
  #block(node: unknown, indent: string): string[] {
    const inner = `${indent}  `;
    if (!Array.isArray(node)) {
      return entriesOf(node).flatMap(([key, field]) =>
        guarded(field, indent, (content) => {
          const text = this.#scalar(key);
          // YAML takes a longer key only after a question mark.
          const head = text.length > 1000 ? `${indent}? ${text}\n${indent}:` : `${indent}${text}:`;
          return isBlock(content)
            ? [head, ...this.#block(content, inner)]
            : [`${head} ${this.#scalar(content)}`];
        }),
      );
    }
    const lines = node.flatMap((item: unknown) =>
      guarded(item, indent, (content) => {
        if (content instanceof Spliced) {
          return [`{{- range ${content.expression} }}`, "- {{ toJson . }}", "{{- end }}"].map(
            (line) => indent + line,
          );
        }
        if (!isBlock(content)) return [`${indent}- ${this.#scalar(content)}`];
        const [first = "", ...rest] = this.#block(content, inner);
        const isAction = first.trimStart().startsWith("{{");
        return isAction ? [`${indent}-`, first, ...rest] : [`${indent}- ${first.trimStart()}`, ...rest];
      }),
    );
    return withSharedConditions(lines, indent);
  }

  #scalar(node: unknown): string {
    // JSON is YAML that needs no indentation, and in which text stays text.
    if (node instanceof Computed) return `{{ ${node.expression} | toJson }}`;
    if (node instanceof Joined) return `${this.#text(node.text, true).slice(0, -1)}{{ ${node.expression} }}"`;
    return typeof node === "string" ? this.#text(node, anyStandIn.test(node)) : printDocument(node).trimEnd();
  }

  #text(text: string, isQuoted: boolean): string {
    const printed = printDocument(text).trimEnd();
    const { name, namespace, serviceAccount } = this.expressions;
    // A release or a namespace may be called "123" or "no".
    return (
      (isQuoted && !printed.startsWith('"') ? `"${printed}"` : printed)
        // Text with a brace or an angle bracket is in double quotes, where an escape hides it from Helm. Helm would run
        // what is between "{{" and "}}", and it deletes "<no value>" from its output.
        .replace(/\{(?=\{)/g, "\\u007b")
        .replaceAll("<no value>", "\\u003cno value>")
        .replaceAll(release.name, () => `{{ ${name} }}`)
        .replaceAll(release.namespace, () => `{{ ${namespace} }}`)
        .replaceAll(release.serviceAccount, () => `{{ ${serviceAccount} }}`)
    );
  }
}

function guarded(node: unknown, indent: string, print: (content: unknown) => string[]): string[] {
  if (!(node instanceof Conditional)) return print(node);
  return [
    `${indent}{{- if ${node.condition} }}`,
    ...guarded(node.content, indent, print),
    `${indent}{{- end }}`,
  ];
}

/** Puts neighbouring items that have the same condition under one "if", which is easier to read. */
function withSharedConditions(lines: readonly string[], indent: string): string[] {
  const kept: string[] = [];
  const open: string[] = [];
  let closed: string | undefined;
  for (const line of lines) {
    if (line === closed) kept.pop();
    else kept.push(line);
    if (line.startsWith(`${indent}{{- if `) || line.startsWith(`${indent}{{- range `)) open.push(line);
    const ended = line === `${indent}{{- end }}` ? open.pop() : undefined;
    closed = ended?.startsWith(`${indent}{{- if `) ? ended : undefined;
  }
  return kept;
}

function entriesOf(node: unknown): [string, unknown][] {
  return Object.entries(node as object).filter(([, field]) => field !== undefined);
}

function isBlock(node: unknown): boolean {
  const isData =
    typeof node === "object" && node !== null && !(node instanceof Computed || node instanceof Joined);
  return isData && entriesOf(node).length > 0;
}
