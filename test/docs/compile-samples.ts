import { readFileSync } from "node:fs";
import ts from "typescript";
import { root } from "../resource/compile.js";
import type { Block } from "./pages.js";

const preludePath = `${root}test/docs/prelude.ts`;
const parse = (code: string) => ts.createSourceFile("sample.ts", code, ts.ScriptTarget.Latest);

/** Each name that the prelude offers, with the module that it comes from. */
const offers = parse(readFileSync(preludePath, "utf8")).statements.flatMap((statement) => {
  if (ts.isVariableStatement(statement)) return declaredBy(statement).map((name) => ({ name }));
  if (!ts.isExportDeclaration(statement)) return [];
  const from = statement.moduleSpecifier.text;
  return statement.exportClause.elements.map(({ name, isTypeOnly }) => ({
    name: name.text,
    isTypeOnly,
    from,
  }));
});

/** The compiler's complaints about these samples, each with its page and line. */
export function compileSamples(samples: readonly Block[]): string[] {
  // They seem to stand beside the running example, so that they can import it.
  const files = new Map(samples.map((sample, at) => [`${root}examples/webapp/sample-${at}.ts`, sample]));
  const { config } = ts.readConfigFile(`${root}tsconfig.json`, ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, root, {}, `${root}tsconfig.json`);
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => (files.has(path) ? asModule(files.get(path).code) : ts.sys.readFile(path));
  const paths = [preludePath, ...files.keys()];
  const program = ts.createProgram(paths, options, host);

  return paths.flatMap((path) => {
    const file = program.getSourceFile(path);
    const { page = "test/docs/prelude.ts", line = 0 } = files.get(path) ?? {};
    return [
      ...program.getSyntacticDiagnostics(file),
      ...program.getSemanticDiagnostics(file),
      ...usesOfInternals(file, program.getTypeChecker()),
    ].map(({ start, messageText }) => {
      const at = line + 1 + file.getLineAndCharacterOfPosition(start).line;
      return `${page}:${at}: ${ts.flattenDiagnosticMessageText(messageText, "\n")}`;
    });
  });
}

/** Nothing is added on a line before the sample, which keeps line numbers true. */
function asModule(sample: string): string {
  const code = /^(\s*\/\/.*\n)*\s*\w+:/.test(sample) ? asController(sample) : sample;
  const { statements } = parse(code);
  const declared = statements.flatMap(declaredBy);
  const imported = statements
    .filter(ts.isImportDeclaration)
    .map(({ moduleSpecifier }) => moduleSpecifier.text);
  const names = offers
    .filter(({ name, from }) => !declared.includes(name) && !imported.includes(from))
    .map(({ name, isTypeOnly }) => (isTypeOnly ? `type ${name}` : name));
  return `${code}\nimport { ${names.join(", ")} } from "../../test/docs/prelude.js";\n`;
}

/** A sample that begins with `name:` shows some options of a controller for WebApps. */
function asController(options: string): string {
  const required = ['name: "sample"', "for: WebApp", "reconcile"];
  const missing = required.filter(
    (option) => !RegExp(`^(async )?${option.split(":")[0]}\\b`, "m").test(options),
  );
  return `defineController({ ${missing.map((option) => `${option}, `).join("")}${options}});`;
}

function declaredBy(node: ts.Node): string[] {
  if (ts.isImportDeclaration(node)) return declaredBy(node.importClause ?? node.moduleSpecifier);
  if (ts.isImportClause(node)) return [node.name, node.namedBindings].filter(Boolean).flatMap(declaredBy);
  if (ts.isVariableStatement(node)) return node.declarationList.declarations.flatMap(declaredBy);
  if (ts.isIdentifier(node)) return [node.text];
  return node.name ? declaredBy(node.name) : (node.elements?.flatMap(declaredBy) ?? []);
}

/** The source has members that the published declarations lack. */
function usesOfInternals(node: ts.Node, checker: ts.TypeChecker) {
  let member: ts.Symbol | undefined;
  if (ts.isPropertyAccessExpression(node)) member = checker.getSymbolAtLocation(node);
  if (node.parent && ts.isObjectLiteralExpression(node.parent) && node.name) {
    member = checker.getContextualType(node.parent)?.getNonNullableType().getProperty(node.name.getText());
  }
  const isInternal = member?.getJsDocTags().some(({ name }) => name === "internal");
  const uses = isInternal ? [{ start: node.getStart(), messageText: `${member.name} is not public.` }] : [];
  node.forEachChild((child) => void uses.push(...usesOfInternals(child, checker)));
  return uses;
}
