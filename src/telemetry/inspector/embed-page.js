// Bundles page/ into assets.generated.ts, so that the page needs no files at run time and survives bundling.
import { readFile, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { format } from "prettier";

const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url));
export const assetsPath = pathOf("assets.generated.ts");

async function bundle(name) {
  const { outputFiles } = await build({
    entryPoints: [pathOf(name)],
    bundle: true,
    minify: true,
    write: false,
  });
  return outputFiles[0].text;
}

export async function embedPage() {
  const assets = [
    ["/", { type: "text/html", body: await readFile(pathOf("page/index.html"), "utf8") }],
    ["/icon.svg", { type: "image/svg+xml", body: await readFile(pathOf("page/icon.svg"), "utf8") }],
    ["/page.css", { type: "text/css", body: await bundle("page/page.css") }],
    ["/page.js", { type: "text/javascript", body: await bundle("page/main.js") }],
  ];
  const source = `// Generated from page/ by \`npm run generate:inspector\`. Do not edit.

export const assets = new Map<string, { readonly type: string; readonly body: string }>(${JSON.stringify(assets)});`;
  return format(source, { parser: "typescript", printWidth: 110 });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await writeFile(assetsPath, await embedPage());
