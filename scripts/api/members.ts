// What the reference says of one declaration: its doc comment, its signature, and the members and options within it.
import ts from "typescript";
import { type Declaration, nameOf, type Surface } from "./surface.js";

export type Member = ts.TypeElement | ts.ClassElement;

/** The members of a type, with those of the unexported types that it is built from. */
export interface Members {
  readonly own: Member[];
  /** The exported types whose members it also has. Each has an entry of its own. */
  readonly bases: Declaration[];
}

function docOf(node: ts.Node): ts.JSDoc | undefined {
  return ts.getJSDocCommentsAndTags(node).findLast(ts.isJSDoc);
}

/** The doc comment, with each paragraph on one line. It is empty if there is none. */
export function commentOf(node: ts.Node): string {
  return (ts.getTextOfJSDocComment(docOf(node)?.comment) ?? "").replace(/(?<!\n)\n(?!\n) */g, " ").trim();
}

/** What the tag `@shown` gives, to be printed in place of a type that only serves inference. */
export function shownAs(node: ts.Node): string | undefined {
  return ts.getTextOfJSDocComment(
    docOf(node)?.tags?.find(({ tagName }) => tagName.text === "shown")?.comment,
  );
}

export function memberName(member: Member): string {
  if (ts.isConstructorDeclaration(member)) return "constructor";
  return member.name?.getText() ?? "()";
}

export function isCallable(node: ts.Node): node is ts.SignatureDeclaration {
  return ts.isFunctionLike(node) && !ts.isAccessor(node) && !ts.isIndexSignatureDeclaration(node);
}

export function typeOf(node: Member | Declaration): ts.TypeNode | undefined {
  return (node as { type?: ts.TypeNode }).type;
}

function isPublic(member: Member): boolean {
  const name = memberName(member);
  if (ts.getCombinedModifierFlags(member) & ts.ModifierFlags.NonPublicAccessibilityModifier) return false;
  // An error's name is that of its class, and a name with a tilde exists only in the type.
  const isErrorName =
    name === "name" && ts.isClassLike(member.parent) && /Error$/.test(member.parent.name?.text ?? "");
  return !isErrorName && !/^(#|"~)/.test(name) && !ts.isIndexSignatureDeclaration(member);
}

/** Takes a declaration or a type. Types that are computed, such as conditional ones, have no members here. */
export function membersOf(surface: Surface, root: ts.Node | undefined): Members {
  const found: Members = { own: [], bases: [] };
  const visit = (node: ts.Node | undefined): void => {
    if (!node) return;
    if (ts.isInterfaceDeclaration(node) || ts.isClassDeclaration(node) || ts.isTypeLiteralNode(node)) {
      const members: readonly Member[] = node.members;
      found.own.push(...members.filter((member) => isPublic(member) && !found.own.includes(member)));
      if (!ts.isTypeLiteralNode(node)) node.heritageClauses?.flatMap(({ types }) => types).forEach(visit);
    } else if (ts.isUnionTypeNode(node) || ts.isIntersectionTypeNode(node)) node.types.forEach(visit);
    else if (ts.isArrayTypeNode(node)) visit(node.elementType);
    else if (
      ts.isParenthesizedTypeNode(node) ||
      ts.isTypeOperatorNode(node) ||
      ts.isTypeAliasDeclaration(node)
    ) {
      visit(node.type);
    } else if (ts.isTypeReferenceNode(node) && /^(NoInfer|Promise)$/.test(node.typeName.getText())) {
      visit(node.typeArguments?.[0]);
    } else {
      const target = surface.resolve(node);
      if (target && surface.homeOf(target)) found.bases.push(target);
      else if (target && !opaque.includes(nameOf(target))) visit(target);
    }
  };
  visit(root);
  return found;
}

/** Helper types whose members would tell a reader nothing. */
const opaque = ["Undeclared", "LogMethod", "KubeConfigLike"];

/** The parameter that holds a call's options. */
export function optionsOf(call: ts.SignatureDeclaration): ts.ParameterDeclaration | undefined {
  return call.parameters.find(({ name }) => /^(options|entries|injection)$/.test(name.getText()));
}

const printer = ts.createPrinter({ removeComments: true });

/** As it is declared, without `readonly` and `NoInfer`, which say nothing about how to call it. */
function print(node: ts.Node): string {
  const kindParameter = /K & (Readable|Listable|Ownable|Editable)<K,[^>]*>/g;
  return printer
    .printNode(ts.EmitHint.Unspecified, node, node.getSourceFile())
    .replace(/\s+/g, " ")
    .replace(/\b(readonly|export|declare|const(?= [A-Z])) /g, "")
    .replace(/\bNoInfer<(\w+(?:<(?:[^<>]|<[^<>]*>)*>)?)>/g, "$1")
    .replace(kindParameter, "K")
    .replace(/ \| Undeclared<"[^"]*">/g, "")
    .replace(/(\?: [^;{}]*?) \| undefined;/g, "$1;")
    .replace(/; \}/g, " }");
}

/** The type of a property. `?` says already that an optional one may be undefined. */
export function typeText(member: Member): string {
  const type = typeOf(member) ?? (member as ts.PropertyDeclaration).initializer;
  const text = shownAs(member) ?? (type ? print(type) : "unknown");
  return isOptional(member) ? text.replace(/ \| undefined$/, "").replace(/^\((\(.*=>.*)\)$/, "$1") : text;
}

export function isOptional(member: Member): boolean {
  return (member as ts.PropertySignature).questionToken !== undefined;
}

/** Options that have no exported type are left as a bare parameter, since the reference lists them below it. */
export function callText(surface: Surface, call: ts.SignatureDeclaration, name: string): string {
  const shown = shownAs(call);
  if (shown) return shown;
  const parameters = call.parameters.map((parameter) => {
    const isListed = parameter === optionsOf(call) && membersOf(surface, parameter.type).own.length > 0;
    return isListed ? parameter.name.getText() + (parameter.questionToken ? "?" : "") : print(parameter);
  });
  const rest = `(${parameters.join(", ")})${call.type ? `: ${print(call.type)}` : ""}`;
  const generics = (call.typeParameters ?? [])
    .map((each) => each.name.text)
    .filter((each) => new RegExp(`\\b${each}\\b`).test(rest));
  return `${name}${generics.length > 0 ? `<${generics.join(", ")}>` : ""}${rest}`;
}

/** What an entry shows above its comment. An interface's members are listed instead, so it shows only its parameters. */
export function declarationText(surface: Surface, declaration: Declaration): string | undefined {
  const name = nameOf(declaration);
  if (ts.isFunctionDeclaration(declaration)) return `function ${callText(surface, declaration, name)};`;
  if (ts.isVariableDeclaration(declaration)) return `const ${print(declaration)};`;
  const generics = declaration.typeParameters && `<${declaration.typeParameters.map(print).join(", ")}>`;
  if (!ts.isTypeAliasDeclaration(declaration)) return generics && `interface ${name}${generics} {}`;
  return `type ${name}${generics ?? ""} = ${shownAs(declaration) ?? print(declaration.type)};`;
}
