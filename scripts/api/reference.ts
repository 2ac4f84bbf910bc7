// The pages of docs/reference, from the doc comments of the public declarations and the definition of the command.
import type { Command } from "commander";
import { format } from "prettier";
import ts from "typescript";
import {
  callText,
  commentOf,
  declarationText,
  isCallable,
  isOptional,
  type Member,
  memberName,
  membersOf,
  optionsOf,
  shownAs,
  typeOf,
  typeText,
} from "./members.js";
import { type Declaration, type EntryPoint, type Export, nameOf, type Surface } from "./surface.js";

const printWidth = 110;

const introductions: Record<string, string> = {
  keelson: "The main entry point has controllers, resources, the manager, the client and the cache.",
  "keelson/kinds":
    "This entry point has the built-in kinds of Kubernetes, and the types of their parts. The Kubernetes API reference describes their fields.",
  "keelson/testing": "The test kit runs an operator against a real control plane on this machine.",
  "keelson/endpointslice":
    "This entry point has an EndpointSlice controller, and the function that plans its writes.",
  "keelson/webhook": "This entry point has admission and conversion webhooks, and the server for them.",
  "keelson/zod":
    "This entry point has the parts of the built-in kinds as zod schemas, for use in the spec of a resource. It needs the package `zod`.",
  "keelson/schemas": "This entry point offers the parts of the built-in kinds to validators other than zod.",
};

export interface Reference {
  /** By file name. */
  readonly pages: ReadonlyMap<string, string>;
  /** The public declarations that have no doc comment, such as `Client.get`. */
  readonly undocumented: readonly string[];
}

/** The entry points in `generated` get only a list of names. */
export async function writeReference(
  surface: Surface,
  generated: readonly string[],
  program: Command,
): Promise<Reference> {
  const undocumented = new Set<string>();
  const pages = new Map([
    ["README.md", indexPage(surface.entryPoints)],
    ["command.md", commandPage(program)],
  ]);
  for (const entryPoint of surface.entryPoints) {
    const body = generated.includes(entryPoint.name)
      ? listOfNames(entryPoint)
      : await new Page(surface, entryPoint, generated, undocumented).write();
    pages.set(fileOf(entryPoint.name), [`# ${entryPoint.name}`, introductionOf(entryPoint), ...body]);
  }
  const notice = '<!-- Written by "npm run api:report". Do not edit. -->';
  const formatted = [...pages].map(
    async ([file, blocks]) =>
      [file, await format([notice, ...blocks].join("\n\n"), { parser: "markdown", printWidth })] as const,
  );
  return { pages: new Map(await Promise.all(formatted)), undocumented: [...undocumented] };
}

function fileOf(entryPoint: string): string {
  return `${entryPoint.replace("keelson/", "")}.md`;
}

function introductionOf({ name }: EntryPoint): string {
  const text = introductions[name];
  if (!text) throw new Error(`${name} has no introduction. Add one to scripts/api/reference.ts.`);
  return text;
}

function indexPage(entryPoints: readonly EntryPoint[]): string[] {
  const lines = entryPoints.map(
    (each) => `- [\`${each.name}\`](${fileOf(each.name)}). ${introductionOf(each)}`,
  );
  return [
    "# API reference",
    "These pages describe every export and option. An editor shows the same comments as you type.",
    [
      ...lines,
      "- [The command](command.md). This page has each subcommand of `keelson`, with its flags.",
    ].join("\n"),
    "A name that ends in `?` is optional, and one that ends in `Ms` is a time in milliseconds. " +
      "Signatures are shortened for reading, and the package's declaration files have them in full.",
  ];
}

function commandPage(program: Command): string[] {
  const help = (command: Command) =>
    fenced(
      "text",
      command
        .configureOutput({ getOutHelpWidth: () => printWidth, getOutHasColors: () => false })
        .helpInformation()
        .trim(),
    );
  return [
    "# The command",
    "Each section is what `--help` prints for one subcommand of `keelson`. An operator module's own flags go after `--`.",
    help(program),
    ...program.commands.flatMap((command) => [`## keelson ${command.name()}`, help(command)]),
  ];
}

function listOfNames({ exports }: EntryPoint): string[] {
  return [true, false].flatMap((isValue) => {
    const names = exports.filter((each) => each.isValue === isValue).map(({ name }) => code(name));
    return [isValue ? "## Values" : "## Types", names.sort().join(", ")];
  });
}

function code(text: string): string {
  return text.includes("`") ? `\`\` ${text} \`\`` : `\`${text}\``;
}

function fenced(language: string, text: string): string {
  return `\`\`\`${language}\n${text}\n\`\`\``;
}

/** The page of one entry point. Each method gives Markdown blocks. */
class Page {
  readonly #surface: Surface;
  readonly #entryPoint: EntryPoint;
  readonly #generated: readonly string[];
  readonly #undocumented: Set<string>;
  /** Each method that is described so far, with its heading, so that a second type that has it can link there. */
  readonly #methods = new Map<Member, string>();
  /** The unexported types that the page has named so far. */
  readonly #helpers = new Set<Declaration>();

  constructor(
    surface: Surface,
    entryPoint: EntryPoint,
    generated: readonly string[],
    undocumented: Set<string>,
  ) {
    this.#surface = surface;
    this.#entryPoint = entryPoint;
    this.#generated = generated;
    this.#undocumented = undocumented;
  }

  async write(): Promise<string[]> {
    const exports = this.#entryPoint.exports.toSorted((a, b) => a.name.localeCompare(b.name, "en"));
    const contents: string[] = [];
    const blocks: string[] = [];
    for (const [sort, title] of Object.entries(titles)) {
      const ofSort = exports.filter((each) => sortOf(each) === sort);
      if (ofSort.length === 0) continue;
      const links = ofSort.map(({ name }) => `[${name}](#${anchorOf(`${sort} ${name}`)})`);
      contents.push(`**${title}:** ${links.join(", ")}`);
      blocks.push(`## ${title}`);
      for (const each of ofSort) blocks.push(`### ${sort} ${each.name}`, ...(await this.#entry(each)));
    }
    return [...contents, ...blocks, ...this.#glossary()];
  }

  async #entry({ name, declarations }: Export): Promise<string[]> {
    const blocks: string[] = [];
    for (const declaration of declarations) {
      const text = declarationText(this.#surface, declaration);
      if (text) blocks.push(fenced("ts", await pretty(text)));
      const head = ts.isInterfaceDeclaration(declaration) || ts.isClassDeclaration(declaration) ? "" : text;
      blocks.push(this.#comment(declaration, name) + this.#seeAlso(declaration, head ?? "", [declaration]));
      if (ts.isFunctionDeclaration(declaration)) blocks.push(...this.#optionsAndResult(declaration, name));
      else if (!ts.isVariableDeclaration(declaration) && !shownAs(declaration)) {
        blocks.push(...(await this.#body(declaration, name)));
      }
    }
    return blocks;
  }

  async #body(declaration: Declaration, name: string): Promise<string[]> {
    const { own, bases } = membersOf(this.#surface, declaration);
    // Inherited methods are the basic ones, so they come first. Those of a shape that is written out need no entry.
    const methods = own
      .filter((member) => isCallable(member))
      .filter(({ parent }) => !ts.isTypeLiteralNode(parent))
      .sort((a, b) => Number(a.parent === declaration) - Number(b.parent === declaration));
    const blocks = this.#list(
      own.filter((member) => !isCallable(member)),
      name,
      "",
    );
    if (!ts.isTypeAliasDeclaration(declaration)) blocks.push(...this.#alsoHas(bases));
    const described = methods.flatMap((method) => {
      const heading = this.#methods.get(method);
      return heading ? `[${code(memberName(method))}](#${anchorOf(heading)})` : [];
    });
    if (described.length > 0) blocks.push(`It also has the methods ${described.join(", ")}.`);
    let last = "";
    for (const method of methods.filter((each) => !this.#methods.has(each))) {
      const own = memberName(method);
      const heading = own === "constructor" ? `new ${name}` : /^\w/.test(own) ? `${name}.${own}` : name + own;
      if (heading !== last) blocks.push(`#### ${(last = heading)}`);
      this.#methods.set(method, heading);
      const text = callText(this.#surface, method, own === "()" ? "" : own);
      blocks.push(
        fenced("ts", await prettyMember(text)),
        this.#comment(method, heading) + this.#seeAlso(method, text, [declaration]),
        ...this.#optionsAndResult(method, heading),
      );
    }
    return blocks;
  }

  #optionsAndResult(call: ts.SignatureDeclaration, path: string): string[] {
    const { own, bases } = membersOf(this.#surface, optionsOf(call)?.type);
    const result = membersOf(this.#surface, call.type).own.filter((member) => commentOf(member));
    return [
      ...(own.length > 0
        ? [
            "Its options are:",
            ...this.#list(own, path, "", true),
            ...this.#alsoHas(bases, "takes the options"),
          ]
        : []),
      ...(result.length > 0 ? ["Its result has:", ...this.#list(result, path, "")] : []),
    ];
  }

  #alsoHas(bases: readonly Declaration[], what = "has the members"): string[] {
    const links = bases.map((base) => this.#link(base));
    return links.length > 0 ? [`It also ${what} of ${links.join(" and ")}.`] : [];
  }

  /** One block, or none. The fields of a shape that is written out in place need no comments, unless they are options. */
  #list(members: readonly Member[], path: string, indent: string, areOptions = false): string[] {
    const requiredFirst = members.toSorted((a, b) => Number(isOptional(a)) - Number(isOptional(b)));
    const lines = (areOptions ? requiredFirst : members).flatMap((member) => {
      const name = memberName(member);
      if (ts.isTypeLiteralNode(member.parent) && !areOptions && !commentOf(member)) return [];
      const type = typeOf(member);
      const isOpen = !shownAs(member) || (type && ts.isTypeLiteralNode(withoutUndefined(type)));
      const inner = isOpen && type ? membersOf(this.#surface, type).own : [];
      const nested = this.#list(inner, `${path}.${name}`, `${indent}  `);
      const isListed = type && ts.isTypeLiteralNode(withoutUndefined(type)) && inner.every(commentOf);
      const text = isListed ? "object" : typeText(member);
      const comment = this.#comment(member, `${path}.${name}`).replaceAll("\n\n", " ");
      const label = `**${code(name + (isOptional(member) ? "?" : ""))}** ${code(text)}`;
      const listed = inner.map(({ parent }) => parent);
      return [`${indent}- ${label}: ${comment}${this.#seeAlso(member, text, listed)}`, ...nested];
    });
    return lines.length > 0 ? [lines.join("\n")] : [];
  }

  /** Links to the exported types that `text` names, and notes the unexported ones for the glossary. */
  #seeAlso(node: ts.Node, text: string, except: readonly ts.Node[]): string {
    const targets = new Set<Declaration>();
    const visit = (each: ts.Node): void => {
      const target = this.#surface.resolve(each);
      if (target) targets.add(target);
      each.forEachChild(visit);
    };
    visit(node);
    const words = new Set(text.match(/\w+/g));
    if (shownAs(node)) {
      const exported = this.#entryPoint.exports.filter(({ name }) => words.has(name));
      for (const each of exported.flatMap(({ declarations }) => declarations)) targets.add(each);
    }
    const links = [...targets].flatMap((target) => {
      if (!words.has(nameOf(target)) || except.includes(target)) return [];
      const home = this.#surface.homeOf(target);
      if (!home) this.#helpers.add(target);
      return home && !this.#generated.includes(home) && !everywhere.includes(nameOf(target))
        ? this.#link(target)
        : [];
    });
    return links.length > 0 ? ` See ${links.join(", ")}.` : "";
  }

  #link(target: Declaration): string {
    const home = this.#surface.entryPoints.find(({ name }) => name === this.#surface.homeOf(target));
    const entry = home?.exports.find(({ declarations }) => declarations.includes(target));
    if (!home || !entry) return code(nameOf(target));
    const page = home === this.#entryPoint ? "" : fileOf(home.name);
    return `[${entry.name}](${page}#${anchorOf(`${sortOf(entry)} ${entry.name}`)})`;
  }

  #glossary(): string[] {
    const lines = [...this.#helpers].map(
      (helper) =>
        `- **${code(nameOf(helper))}**: ${this.#comment(helper, nameOf(helper)).replaceAll("\n\n", " ")}`,
    );
    if (lines.length === 0) return [];
    return [
      "## Other names in the signatures",
      'These types are not exported. The compiler infers them, or an index such as `Options["field"]` reaches them.',
      lines.sort().join("\n"),
    ];
  }

  #comment(node: ts.Node, path: string): string {
    const comment = commentOf(node);
    if (!comment) this.#undocumented.add(path);
    return comment;
  }
}

/** Types that nearly every call mentions, to which a link each time would be noise. */
const everywhere = ["CallOptions", "Kind", "Ref"];

const titles = { function: "Functions", const: "Constants", class: "Classes", type: "Types" };

function sortOf({ isValue, declarations: [first] }: Export): keyof typeof titles {
  if (!isValue || !first) return "type";
  return ts.isFunctionDeclaration(first) ? "function" : ts.isClassDeclaration(first) ? "class" : "const";
}

function withoutUndefined(type: ts.TypeNode): ts.TypeNode {
  const [first, second, ...more] = ts.isUnionTypeNode(type) ? type.types : [];
  return first && second?.kind === ts.SyntaxKind.UndefinedKeyword && more.length === 0 ? first : type;
}

/** As GitHub makes it from a heading. */
function anchorOf(heading: string): string {
  return heading
    .toLowerCase()
    .replace(/[^\w -]/g, "")
    .replaceAll(" ", "-");
}

async function pretty(text: string): Promise<string> {
  return (await format(text, { parser: "typescript", printWidth })).trim();
}

/** A method's signature parses only inside a type. */
async function prettyMember(text: string): Promise<string> {
  const lines = (await pretty(`interface T {\n${text}\n}`)).split("\n");
  return lines
    .slice(1, -1)
    .map((line) => line.slice(2))
    .join("\n");
}
