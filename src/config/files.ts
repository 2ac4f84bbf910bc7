import { createReadStream } from "node:fs";
import { ConfigError } from "./config.js";

export const mebibyte = 1024 * 1024;

/** A "path" this long, or with a line break, is most likely a secret put in the wrong field. */
export function showPath(path: string): string {
  return path.length > 250 || /[\r\n]/.test(path) ? "a path that looks like a file's content" : path;
}

/** Text as editors and shells save it: UTF-8, or UTF-16 with a byte order mark. */
export function decodeText(bytes: Buffer, source: string): string {
  const mark = bytes.length >= 2 ? bytes.readUInt16BE() : 0;
  const encoding = mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const lines = new TextDecoder(encoding).decode(bytes).split("\uFFFD", 1).join("").split("\n");
    const place = `${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}`;
    throw new ConfigError(
      `${source}:${place}: this is not valid ${encoding.toUpperCase()}. Save it as UTF-8.`,
    );
  }
}

const reasons: Partial<Record<string, string>> = {
  EACCES: "permission is denied. Let this user read it",
  EISDIR: "it is a folder. Name a file",
};

/** Streams the file, because a pipe such as `<(command)` has no size to check beforehand. */
export async function readIfPresent(path: string, limit: number): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of createReadStream(path, { end: limit }) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      size += chunk.length;
    }
  } catch (error) {
    // Node's own error quotes the path, so it is not kept as the cause.
    const { code = "an unknown error" } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") return undefined;
    throw new ConfigError(`Cannot read ${showPath(path)}: ${reasons[code] ?? `${code}. Check the path`}.`);
  }
  if (size <= limit) return Buffer.concat(chunks);
  throw new ConfigError(
    `${path} is over the limit of ${limit / mebibyte} MiB. Check that it is the right file.`,
  );
}

/** Reads a token, certificate or key. */
export async function readCredentialFile(path: string): Promise<string> {
  const bytes = await readIfPresent(path, 4 * mebibyte);
  if (!bytes) throw new ConfigError(`Cannot read ${showPath(path)}: there is no such file. Check the path.`);
  // Bundles carry comments in any encoding between their blocks.
  return bytes.includes("-----BEGIN ") ? bytes.toString().replace(/^\uFEFF/, "") : decodeText(bytes, path);
}
