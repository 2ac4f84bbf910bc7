// Programs that were written against a release compile against the present package, and find their imports in it.
import { cp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import ts from "typescript";
import { describe, expect, test } from "vitest";
import { checkoutOf, type Project, projectOf } from "./project.js";
import { releases } from "./releases.js";

describe.for(releases)("release %s", (release) => {
  const compile = (project: Project) =>
    project.node(join(checkoutOf(release), "node_modules/typescript/bin/tsc"), "--noEmit");

  /** Gives the project the release's own compiler options, without the paths that lead to the release's source. */
  const configure = (project: Project, include: string[]) =>
    writeFile(
      join(project.folder, "tsconfig.json"),
      JSON.stringify({ extends: "../tsconfig.json", compilerOptions: { paths: {} }, include }),
    );

  test("its examples compile", async () => {
    const project = await projectOf(release, "present");
    await cp(join(checkoutOf(release), "examples"), join(project.folder, "examples"), { recursive: true });
    await configure(project, ["examples"]);
    await compile(project);
  });

  test("its template compiles", async () => {
    const project = await projectOf(release, "present");
    await cp(join(checkoutOf(release), "templates/operator"), project.folder, { recursive: true });
    await cp(join(project.folder, "_tsconfig.json"), join(project.folder, "tsconfig.json"));
    await compile(project);
  });

  test("every name that it exported is declared, and every value exists at run time", async () => {
    const project = await projectOf(release, "present");
    const entryPoints = await exportsOf(checkoutOf(release));
    expect(entryPoints.find(({ specifier }) => specifier === "keelson")).toMatchObject({
      values: expect.arrayContaining(["Manager", "defineController"]),
      types: expect.arrayContaining(["Manager", "Context"]),
    });

    const declared = entryPoints.flatMap(({ specifier, values, types }, n) => [
      `import * as entry${n} from "${specifier}";`,
      ...values.map((name) => `entry${n}.${name};`),
      ...types.map((type, m) => `type Use${n}_${m} = entry${n}.${type};`),
    ]);
    await writeFile(join(project.folder, "names.ts"), declared.join("\n"));
    await configure(project, ["names.ts"]);
    await compile(project);

    // Node refuses to load a module that passes on a name that does not exist.
    const loaded = entryPoints.map(({ specifier, values }, n) => {
      const names = values.map((name) => `${name} as ${name}_${n}`);
      return `export { ${names.join(", ")} } from "${specifier}";`;
    });
    await writeFile(join(project.folder, "values.js"), loaded.join("\n"));
    await project.node("values.js");
  });
});

/** What each entry point of a built package declares. A class or a kind is both a value and a type. */
async function exportsOf(folder: string) {
  const manifest = JSON.parse(await readFile(join(folder, "package.json"), "utf8"));
  const entryPoints = Object.entries(manifest.exports).flatMap(([path, { types }]) =>
    types ? { specifier: join("keelson", path), file: join(folder, types) } : [],
  );
  const program = ts.createProgram(
    entryPoints.map(({ file }) => file),
    { module: ts.ModuleKind.NodeNext, noLib: true, types: [] },
  );
  const checker = program.getTypeChecker();

  return entryPoints.map(({ specifier, file }) => {
    const values: string[] = [];
    const types: string[] = [];
    for (const symbol of checker.getExportsOfModule(
      checker.getSymbolAtLocation(program.getSourceFile(file)),
    )) {
      const target = symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
      const isTypeOnly = symbol.declarations.some(ts.isTypeOnlyExportDeclaration);
      if (target.flags & ts.SymbolFlags.Value && !isTypeOnly) values.push(symbol.name);
      if (target.flags & ts.SymbolFlags.Type) types.push(...usesOfType(symbol.name, target));
    }
    return { specifier, values, types };
  });
}

/** A type with the fewest and with the most arguments that it takes. `never` meets every constraint. */
function usesOfType(name: string, { declarations }: ts.Symbol): string[] {
  const parameters = declarations.find((each) => each.typeParameters)?.typeParameters ?? [];
  const counts = new Set([parameters.filter((each) => !each.default).length, parameters.length]);
  return [...counts].map((count) => (count ? `${name}<${Array(count).fill("never").join(", ")}>` : name));
}
