// The public API as the compiler sees it: what each entry point exports, and which other types its signatures mention.
import ts from "typescript";

/** A top-level declaration in the published declaration files. */
export type Declaration =
  | ts.ClassDeclaration
  | ts.FunctionDeclaration
  | ts.InterfaceDeclaration
  | ts.TypeAliasDeclaration
  | ts.VariableDeclaration;

export interface Export {
  readonly name: string;
  /** Whether it can be imported as a value. A class that is exported as a type cannot. */
  readonly isValue: boolean;
  /** Several, for an overloaded function or for a kind and its type. */
  readonly declarations: readonly Declaration[];
}

export interface EntryPoint {
  /** As it is imported, such as `keelson/testing`. */
  readonly name: string;
  readonly exports: readonly Export[];
}

export function nameOf(declaration: Declaration): string {
  return declaration.name?.getText() ?? "default";
}

export class Surface {
  readonly entryPoints: readonly EntryPoint[];
  readonly #checker: ts.TypeChecker;
  readonly #folder: string;
  readonly #homes = new Map<ts.Node, string>();

  /** `folder` holds the package, and `files` gives the declaration file of each entry point by its name. */
  constructor(program: ts.Program, folder: string, files: ReadonlyMap<string, string>) {
    this.#checker = program.getTypeChecker();
    this.#folder = folder;
    this.entryPoints = [...files].map(([name, path]) => {
      const file = program.getSourceFile(path);
      const module = file && this.#checker.getSymbolAtLocation(file);
      if (!module) throw new Error(`${name} has no declarations at ${path}.`);
      const exports = this.#checker.getExportsOfModule(module).map((symbol) => ({
        name: symbol.name,
        isValue:
          !symbol.declarations?.some(ts.isTypeOnlyExportDeclaration) &&
          (this.#target(symbol).flags & ts.SymbolFlags.Value) !== 0,
        declarations: (this.#target(symbol).declarations ?? []) as Declaration[],
      }));
      for (const each of exports.flatMap(({ declarations }) => declarations)) {
        if (!this.#homes.has(each)) this.#homes.set(each, name);
      }
      return { name, exports };
    });
  }

  /** The first entry point that exports a declaration, if any does. */
  homeOf(declaration: ts.Node): string | undefined {
    return this.#homes.get(declaration);
  }

  /** The declaration that a reference to a type names, if that is one of this package's. */
  resolve(node: ts.Node): Declaration | undefined {
    const name = ts.isTypeReferenceNode(node)
      ? node.typeName
      : ts.isExpressionWithTypeArguments(node)
        ? node.expression
        : ts.isImportTypeNode(node)
          ? node.qualifier
          : undefined;
    const symbol = name && this.#checker.getSymbolAtLocation(name);
    const found = symbol && this.#target(symbol).declarations?.find(isType);
    return found?.getSourceFile().fileName.startsWith(this.#folder) ? found : undefined;
  }

  /**
   * The types that public signatures mention and no entry point exports, each with a declaration that mentions it.
   * One that is only extended is left out, because its members can be reached through the type that extends it.
   */
  unnamed(): Map<Declaration, Declaration> {
    const found = new Map<Declaration, Declaration>();
    const reached = new Set(this.#homes.keys() as Iterable<Declaration>);
    for (const declaration of reached) {
      const visit = (node: ts.Node): void => {
        const target = this.resolve(node);
        if (target && !this.homeOf(target)) {
          reached.add(target);
          if (!ts.isHeritageClause(node.parent) && !found.has(target)) found.set(target, declaration);
        }
        node.forEachChild(visit);
      };
      visit(declaration);
    }
    return found;
  }

  #target(symbol: ts.Symbol): ts.Symbol {
    return symbol.flags & ts.SymbolFlags.Alias ? this.#checker.getAliasedSymbol(symbol) : symbol;
  }
}

function isType(
  node: ts.Node,
): node is ts.ClassDeclaration | ts.InterfaceDeclaration | ts.TypeAliasDeclaration {
  return ts.isClassDeclaration(node) || ts.isInterfaceDeclaration(node) || ts.isTypeAliasDeclaration(node);
}
