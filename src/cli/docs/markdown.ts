// Writes GitHub's Markdown. Users' text passes through `text` or `code`, whose results are one line that holds no "|",
// and so can stand in a table, a heading or a paragraph.

export const lineBreak = "<br />";

/** A user's prose, which is shown as it was written and never read as markup. */
export function text(prose: string): string {
  // What opens a line could start a list, a heading or a rule.
  return escaped(prose.trim()).replace(/^(\d*)([-+#]|(?<=\d)[.)])/, "$1\\$2");
}

/** A user's name, value or expression, in a code font. */
export function code(source: string): string {
  // A code span has no escapes. Site generators such as Jekyll and Hugo look for "{{" and "{%" even inside one.
  const needsEscapes = /[`|\p{Cc}]|\{[{%]|^\s|\s$|^$/u.test(source);
  return needsEscapes ? `<code>${escaped(source)}</code>` : `\`${source}\``;
}

/** A user's value as JSON, so that the string "1" and the number 1 look different. */
export function json(value: unknown): string {
  return code(JSON.stringify(value));
}

/** Parsers disagree about a "|" after backslashes, and not all of them take a backslash before "<" or "&". */
const entities: Readonly<Record<string, string>> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "|": "&#124;" };

function escaped(source: string): string {
  return (
    source
      .replace(/\r\n?/g, "\n")
      .replace(/[^\P{Cc}\n\t]/gu, hexEscape)
      // An underscore inside a word means nothing. The colon and the dot would make a link of a bare address.
      .replace(/[\\`*~[\]{}$]|(?<=\{)%|(?<![a-z\d])_|_(?![a-z\d])|:(?=\/\/)|(?<=www)\./gi, "\\$&")
      .replace(/[&<>|]/g, (character) => entities[character] ?? character)
      // GitHub finds mail addresses after it has undone the escapes, so only a tag keeps one from becoming a link.
      .replace(/(?<=\S)@/g, "<span>@</span>")
      .replaceAll("\n", lineBreak)
  );
}

/** Spells a control character as regular expressions do. */
export function hexEscape(character: string): string {
  return `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
}

/** The cells are Markdown already. They are not padded, so that a change to one field is a change to one line. */
export function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  return [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

/** A place in the document that links can lead to. */
export interface Target {
  readonly id: string;
  /** Markdown. */
  readonly title: string;
}

export function link({ id, title }: Target, label = title): string {
  return `[${label}](#${id})`;
}

/** A heading has an anchor of its own, because titles repeat, and each renderer derives other ids from them. */
export function heading(level: number, { id, title }: Target): string {
  return `<a id="${id}"></a>\n\n${"#".repeat(level)} ${title}`;
}

/** Gives out the targets of one document, each with an id that no other has. */
export class Targets {
  readonly #taken = new Set<string>();

  /** The id is made from `name`, so links from elsewhere survive changes to the rest of the document. */
  add(name: string, title: string): Target {
    const stem = (name.toLowerCase().match(/[a-z\d]+/g) ?? []).join("-");
    let id = stem;
    for (let count = 2; this.#taken.has(id); count++) id = `${stem}-${count}`;
    this.#taken.add(id);
    return { id, title };
  }
}
