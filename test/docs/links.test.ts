import { existsSync, readdirSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";
import { root } from "../resource/compile.js";
import { pages, proseOf } from "./pages.js";

/** Relative links, inline or by reference. */
function linksOf(page: string) {
  const prose = proseOf(page).replace(/`[^`\n]*`/g, "");
  return [...prose.matchAll(/(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)/gm)]
    .map(([, link]) => link)
    .filter((link) => !/^[a-z]+:/.test(link))
    .map((link) => {
      const [path, anchor] = link.split("#");
      return { page, link, anchor, target: path ? posix.join(posix.dirname(page), path) : page };
    });
}

/** As GitHub makes them from headings. */
function anchorsOf(page: string): string[] {
  return [...proseOf(page).matchAll(/^#+ +(.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

/** These are generated. Their blocks are signatures and not samples, so only their links are checked. */
const reference = readdirSync(`${root}docs/reference`).map((name) => `docs/reference/${name}`);

const links = [...pages, ...reference].flatMap(linksOf);

test("every relative link leads to a file, and to a heading in it", () => {
  const anchors = new Map();
  const has = (page, anchor) =>
    (anchors.get(page) ?? anchors.set(page, anchorsOf(page)).get(page)).includes(anchor);
  const broken = links.filter(
    ({ target, anchor }) => !existsSync(root + target) || (anchor && !has(target, anchor)),
  );
  expect(broken.map(({ page, link }) => `${page}: ${link}`)).toEqual([]);
});

test("the README leads to every page", () => {
  const listed = ["README.md", ...linksOf("README.md").map(({ target }) => target)];
  expect(pages.filter((page) => !listed.includes(page))).toEqual([]);
});
