import type * as Yaml from "yaml";

/**
 * Where a text is first nested too deeply, if it is. The library builds nodes by recursion and catches an overflow of
 * the stack, but if V8 is compiling a regular expression at that moment, it ends the process. This runs only the
 * library's syntax parser, whose stack is an array.
 */
export function findTooDeep(
  yaml: Pick<typeof Yaml, "Lexer" | "LineCounter" | "Parser">,
  text: string,
  maxDepth: number,
): { line: number; col: number } | undefined {
  const lines = new yaml.LineCounter();
  const parser = new yaml.Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new yaml.Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    if (parser.stack.length > maxDepth) return lines.linePos(parser.offset);
  }
  return undefined;
}
