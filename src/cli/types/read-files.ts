import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { decodeText, mebibyte, readIfPresent } from "../../config/files.js";
import { UsageError } from "../../core/errors.js";
import { parseDocuments } from "./documents.js";
import { servedKindsIn, type ServedKind } from "./served-kinds.js";

export type Input = string | AsyncIterable<string | Uint8Array>;

const maxBytes = 64 * mebibyte;

/** Reads a file, or every manifest in and below a folder. */
export async function readPath(path: string): Promise<ServedKind[]> {
  const isFolder = (await stat(path).catch(() => undefined))?.isDirectory() ?? false;
  const found: ServedKind[] = [];
  for (const file of isFolder ? await manifestsIn(path) : [path]) {
    const bytes = await readIfPresent(file, maxBytes);
    if (!bytes) throw new UsageError(`Cannot read ${file}: there is no such file or folder. Check the path.`);
    // A folder may hold anything, such as templates, and only its CRDs need to be readable.
    if (isFolder && !mentionsCrd(bytes)) continue;
    found.push(...(await kindsInText(decodeText(bytes, file), file)));
  }
  return found;
}

export async function readInput(input: Input): Promise<ServedKind[]> {
  const source = "standard input";
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of typeof input === "string" ? [input] : input) {
    size += chunk.length;
    if (size > maxBytes)
      throw new UsageError(`${source} is over the limit of ${maxBytes / mebibyte} MiB. Split it.`);
    chunks.push(Buffer.from(chunk));
  }
  return kindsInText(decodeText(Buffer.concat(chunks), source), source);
}

async function kindsInText(text: string, source: string): Promise<ServedKind[]> {
  return (await parseDocuments(text, source)).flatMap((document) => servedKindsIn(document, source));
}

/** In UTF-16 of either byte order, a zero stands between the letters. */
function mentionsCrd(bytes: Buffer): boolean {
  const word = "CustomResourceDefinition";
  return bytes.includes(word) || bytes.includes(Buffer.from(word, "utf16le").subarray(0, -1));
}

/** Links to folders are not followed, so there can be no loop. */
async function manifestsIn(folder: string): Promise<string[]> {
  const files: string[] = [];
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
    if (entry.isDirectory()) files.push(...(await manifestsIn(path)));
    else if (/\.(ya?ml|json)$/i.test(entry.name)) files.push(path);
  }
  return files.sort();
}
