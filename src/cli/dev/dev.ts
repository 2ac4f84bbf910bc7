import { deferred, whenAborted } from "../../core/async.js";
import { untilTerminated } from "../../manager/signals.js";
import { explain, say } from "../exit.js";
import type { OperatorFlags, PortFlags } from "../flags.js";
import { findModule } from "../operator/import-module.js";
import { projectFolderOf } from "../package.js";
import { Generation } from "./generation.js";
import type { Report } from "./messages.js";
import { watchSaves } from "./saves.js";
import { openTarget, type Target, type TargetFlags } from "./target.js";

export type DevFlags = OperatorFlags & Pick<PortFlags, "inspectorPort"> & TargetFlags;

/** Runs the operator until SIGINT or SIGTERM, and replaces it after each save. */
export async function dev(given: string | undefined, flags: DevFlags): Promise<void> {
  const module = findModule(given);
  const termination = untilTerminated(undefined);
  try {
    await using target = await openTarget(flags, termination.signal);
    await reloadOnSave(module, flags, target, termination.signal);
  } catch (error) {
    if (!termination.signal.aborted) throw error;
  } finally {
    termination.abort();
  }
}

async function reloadOnSave(module: string, flags: DevFlags, target: Target, signal: AbortSignal) {
  let saved = deferred();
  await watchSaves(projectFolderOf(module), module, () => saved.resolve(), signal);
  const interrupted = whenAborted(signal);
  const reports = new Reports(target, flags.inspectorPort, signal);
  let current: Generation | undefined;

  while (!signal.aborted) {
    saved = deferred();
    const outdated = Promise.race([saved.promise, interrupted]).then(() => "outdated" as const);
    const next = Generation.fork({ module, flags, isLocal: target.isLocal }, target.kubeconfig, reports.hear);
    const hasLoaded = await Promise.race([next.loaded, outdated]);
    if (hasLoaded === "outdated") {
      await next.kill();
    } else if (hasLoaded) {
      // Two generations never work at once.
      await current?.stop();
      current = next;
      next.go({ inspectorPort: reports.inspectorPort });
      void next.ended().then((wasAsked) => {
        if (current === next) current = undefined;
        if (!wasAsked && !signal.aborted) say("The operator has stopped. Save a file to start it again.");
      });
    } else {
      say(
        `${current ? "The last good version is still running." : "Nothing is running."} Save a fix to go on.`,
      );
    }
    await outdated;
  }
  await current?.stop();
}

/** What outlives a generation. */
class Reports {
  /** Kept, so that an open page and `keelson why` go on working. */
  inspectorPort: number | undefined;
  readonly #target: Target;
  readonly #signal: AbortSignal;
  #crds = "";
  #noticing = Promise.resolve();
  #hasStarted = false;

  constructor(target: Target, inspectorPort: number | undefined, signal: AbortSignal) {
    this.#target = target;
    this.inspectorPort = inspectorPort;
    this.#signal = signal;
  }

  readonly hear = (report: Report): void => {
    if (report.type === "installed" && report.crds.join() !== this.#crds) {
      this.#crds = report.crds.join();
      this.#noticing = this.#noticing
        .then(() => this.#target.noticeCrds())
        .catch((error: unknown) => {
          if (!this.#signal.aborted) say(`warning: ${explain(error)}`);
        });
    } else if (report.type === "started") {
      const { inspector } = report;
      this.inspectorPort = Number(new URL(inspector).port);
      say(
        this.#hasStarted
          ? "Reloaded."
          : `Running. It reloads when you save, and Ctrl-C stops it.\n\n  Inspector: ${inspector}\n` +
              `  Or ask:    npx keelson why KIND/NAME --url ${inspector}\n`,
      );
      this.#hasStarted = true;
    }
  };
}
