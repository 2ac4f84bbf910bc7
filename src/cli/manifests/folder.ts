// A folder that holds generated files beside the user's. A generated file has a stamp in its first lines, with its
// path and a hash of the rest. So a copy under another name is the user's, and an edit is noticed before it is lost.
import { createHash } from "node:crypto";
import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { toError, UsageError } from "../../core/errors.js";
import { replaceFile } from "../replace-file.js";

/** The contents of files, by their paths in the folder, which are written with "/". */
export type Files = ReadonlyMap<string, string>;

export interface Layout {
  /** Whose files these are, which is the operator's name. */
  readonly owner: string;
  /** Where files that are no longer needed may lie. */
  readonly subfolder: string;
  /** Replaced each time. They are written in this order. */
  readonly generated: Files;
  /** The files that are made for the user to edit. */
  readonly editable: readonly string[];
}

const stampPattern = /^(?:\{\n)?.*keelson manifests wrote (\S+) for (\S+), hash (\w+)\. Do not edit it\..*\n/;

export class Folder {
  readonly #root: string;
  readonly #layout: Layout;
  /** The generated files of the last time. */
  readonly #earlier = new Map<string, string>();

  private constructor(root: string, layout: Layout) {
    this.#root = root;
    this.#layout = layout;
  }

  /** Refuses a folder in which a write would lose something. */
  static async open(root: string, layout: Layout): Promise<Folder> {
    const folder = new Folder(root, layout);
    const problems = await folder.#survey();
    if (problems.length > 0) throw new UsageError(`Nothing was written to ${root}. ${problems.join(" ")}`);
    return folder;
  }

  /** Writes these editable files and the generated ones, and removes those that are no longer generated. */
  async write(edited: Files): Promise<void> {
    const stamped = [...this.#layout.generated].map(
      ([path, text]) => [path, this.#stamped(path, text)] as const,
    );
    // The first file marks the folder as ours, and the last may record what the editable ones were given. So in
    // this order, a run that is interrupted can be repeated.
    for (const [path, text] of [...stamped.slice(0, -1), ...edited, ...stamped.slice(-1)]) {
      if (this.#earlier.get(path) !== text) await replaceFile(join(this.#root, path), text);
    }
    for (const path of this.#earlier.keys()) {
      if (!this.#layout.generated.has(path)) await rm(join(this.#root, path));
    }
  }

  async #survey(): Promise<string[]> {
    const { owner, subfolder, generated, editable } = this.#layout;
    const listed = join(this.#root, subfolder);
    const entries = await unlessAbsent(listed, readdir(listed, { withFileTypes: true }));
    const present = (entries ?? [])
      .filter((entry) => entry.isFile())
      .map(({ name }) => `${subfolder}/${name}`);
    const [foreign, edited]: [string[], string[]] = [[], []];
    for (const path of new Set([...generated.keys(), ...present])) {
      const text = await readText(join(this.#root, path));
      if (text === undefined) continue;
      const [stamp = "", ownPath, writtenFor, hash] = stampPattern.exec(text) ?? [];
      if (ownPath !== path) {
        if (generated.has(path)) foreign.push(path);
        continue;
      }
      if (writtenFor !== owner) {
        return [
          `Its files were generated for ${writtenFor ?? ""}, not for ${owner}. Give --out another folder.`,
        ];
      }
      if (hash !== hashOf(text.slice(stamp.length))) edited.push(path);
      this.#earlier.set(path, text);
    }
    if (this.#earlier.size === 0) {
      for (const path of editable)
        if ((await readText(join(this.#root, path))) !== undefined) foreign.push(path);
    }
    const problems = [];
    if (foreign.length > 0) {
      problems.push(
        `keelson did not write ${foreign.join(", ")}. Move that away, or give --out another folder.`,
      );
    }
    if (edited.length > 0) {
      problems.push(
        `Edits to ${edited.join(", ")} would be lost. Move them to a file of your own, and delete what was edited.`,
      );
    }
    return problems;
  }

  #stamped(path: string, text: string): string {
    const isJson = path.endsWith(".json");
    const rest = isJson ? text.slice("{\n".length) : text;
    const stamp = `keelson manifests wrote ${path} for ${this.#layout.owner}, hash ${hashOf(rest)}. Do not edit it.`;
    if (isJson) return `{\n  "$comment": "${stamp}",\n${rest}`;
    // In a template, a YAML comment would be rendered.
    return path.startsWith("templates/") ? `{{- /* ${stamp} */ -}}\n${rest}` : `# ${stamp}\n${rest}`;
  }
}

/** A file's text without a byte order mark and with plain line ends, or `undefined` if there is none. */
export async function readText(path: string): Promise<string | undefined> {
  const bytes = await unlessAbsent(path, readFile(path));
  return bytes && new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n");
}

async function unlessAbsent<T>(path: string, reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new UsageError(`Cannot read ${path}: ${toError(cause).message}. Give --out another folder.`, {
      cause,
    });
  }
}

function hashOf(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 12);
}
