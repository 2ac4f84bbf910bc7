import { basename } from "node:path";
import { watch } from "chokidar";
import { abortable, onAbort } from "../../core/async.js";
import { toError } from "../../core/errors.js";
import { say } from "../exit.js";

/** An editor's save, or a formatter's run, is several writes. */
const quietMs = 100;

/** Calls back after code in the folder has changed. Other files do not count: the operator may write them. */
export async function watchSaves(
  folder: string,
  module: string,
  onSave: () => void,
  signal: AbortSignal,
): Promise<void> {
  const isSkipped = (name: string) => /^(\.|(node_modules|dist|coverage)$)|\.(test|spec)\.\w+$/.test(name);
  const watcher = watch(folder, {
    ignoreInitial: true,
    ignorePermissionErrors: true,
    ignored: (path, stats) =>
      !module.startsWith(path) &&
      (isSkipped(basename(path)) || (stats?.isFile() === true && !/\.[cm]?[jt]sx?$/.test(path))),
  });
  let timer: NodeJS.Timeout | undefined;
  watcher.on("error", (error) => say(`warning: saves may be missed: ${toError(error).message}`));
  watcher.on("all", (event) => {
    if (event.endsWith("Dir")) return;
    clearTimeout(timer);
    timer = setTimeout(onSave, quietMs);
  });
  onAbort(signal, () => void watcher.close());
  await abortable(new Promise<void>((ready) => watcher.once("ready", ready)), signal);
}
