import { readdirSync, readFileSync } from "node:fs";
import { root } from "../resource/compile.js";

export interface Block {
  readonly page: string;
  /** Of the opening fence, counted from 1. */
  readonly line: number;
  readonly language: string;
  readonly code: string;
}

const fenced = /^( *)(`{3,}|~{3,})(.*)\n([^]*?)^\1\2 *$/gm;

/** Paths from the root of the repository. */
export const pages = [
  "README.md",
  "CONTRIBUTING.md",
  ...readdirSync(`${root}docs`)
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

export function blocksOf(page: string): Block[] {
  const text = readFileSync(root + page, "utf8");
  return [...text.matchAll(fenced)].map(({ 3: language, 4: code, index }) => ({
    page,
    line: text.slice(0, index).split("\n").length,
    language,
    code,
  }));
}

/** A page without its code blocks. */
export function proseOf(page: string): string {
  return readFileSync(root + page, "utf8").replace(fenced, "");
}
