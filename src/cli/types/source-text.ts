// Everything that a schema's author wrote enters generated code through this file.

/** Control characters, line separators and the invisible marks that reorder or hide text. */
const unprintable = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

/** Invisible too, but emoji and some scripts are spelt with them. */
const joiners = ["\u200c", "\u200d"];

export function stringLiteral(text: string): string {
  return JSON.stringify(text).replace(
    unprintable,
    (character) => `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`,
  );
}

export function propertyName(name: string): string {
  return /^[A-Za-z_$][\w$]*$/.test(name) ? name : stringLiteral(name);
}

/** A doc comment and its line break, or nothing. `tags` are ours, and are not escaped. */
export function docComment(text: unknown, tags: readonly string[] = []): string {
  const prose = typeof text === "string" ? text.trim() : "";
  const lines = [...(prose ? prose.split(/\r\n|[\n\r\p{Zl}\p{Zp}]/u).map(commentLine) : []), ...tags];
  if (lines.length === 0) return "";
  if (lines.length === 1) return `/** ${lines.join("")} */\n`;
  return `/**\n${lines.map((line) => ` * ${line}`.trimEnd()).join("\n")}\n */\n`;
}

function commentLine(line: string): string {
  return (
    line
      .replace(unprintable, (character) => (joiners.includes(character) ? character : " "))
      .replaceAll("*/", "*\\/")
      // The compiler obeys tags in comments, and finds the one that strips a member even inside a word.
      .replace(/(?<!\w)@|@(?=internal)/g, "&#64;")
      .trimEnd()
  );
}

export function indent(code: string): string {
  return code.replace(/^(?=.)/gm, "  ");
}
