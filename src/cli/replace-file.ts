import { mkdir, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { toError, UsageError } from "../core/errors.js";

/** The file holds either what it did or all of the new text, whatever goes wrong. */
export async function replaceFile(path: string, text: string): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const draft = `${target}.${process.pid}.tmp`;
  try {
    const old = await stat(target).catch(() => undefined);
    // A rename would put a file in the place of a device, such as /dev/null.
    if (old?.isFile() === false) throw new Error("it is not a regular file.");
    await mkdir(dirname(target), { recursive: true });
    await writeFile(draft, text, { mode: old?.mode })
      .then(() => rename(draft, target))
      .finally(() => rm(draft, { force: true }));
  } catch (cause) {
    throw new UsageError(`Cannot write ${path}: ${toError(cause).message}`, { cause });
  }
}
