import { statSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { toError, UsageError } from "../../core/errors.js";
import { withoutManagers } from "../../manager/import-guard.js";
import { ownFolder } from "../package.js";

const usualPlaces = ["src/operator.ts", "operator.ts", "src/operator.js", "operator.js"];
const noOwnManager =
  "The keelson command makes the manager, so the module must not. Export the controllers, and any " +
  "managerOptions. To run a program with a manager of its own, start it with node.";

export function findModule(given: string | undefined): string {
  const isFile = (path: string) => statSync(path, { throwIfNoEntry: false })?.isFile();
  const found = (given === undefined ? usualPlaces : [given]).find(isFile);
  if (found) return resolve(found);
  throw new UsageError(
    given === undefined
      ? `Found no operator at ${usualPlaces.join(", ")}. Name its module, or make one with "keelson init".`
      : `There is no file ${given}. Name the module that exports your controllers.`,
  );
}

export async function importModule(path: string): Promise<Record<string, unknown>> {
  if (/\.[cm]?tsx?$/.test(path)) await enableTypeScript();
  try {
    const load = () => import(pathToFileURL(path).href) as Promise<Record<string, unknown>>;
    return await withoutManagers(noOwnManager, load);
  } catch (cause) {
    throw new UsageError(`Cannot load ${path}: ${withUsersFrames(toError(cause))}`, { cause });
  }
}

/** Node's own type stripping is not on Node 20, and would not find `./dns.ts` for `./dns.js`. */
async function enableTypeScript(): Promise<void> {
  const tsx = await import("tsx/esm/api").catch((cause: unknown) => {
    throw new UsageError(
      'Loading TypeScript needs tsx. Run "npm install --save-dev tsx", or name the compiled JavaScript.',
      { cause },
    );
  });
  tsx.register();
}

/** The places in the user's own code are the useful part of a stack. */
function withUsersFrames({ message, stack = "" }: Error): string {
  const isOurs = (line: string) => ["src", "dist"].some((folder) => line.includes(`${ownFolder}${folder}/`));
  const frames = stack
    .split("\n")
    .filter((line) => /^\s+at .*:\d+/.test(line) && !/node:|node_modules/.test(line) && !isOurs(line));
  return [message, ...frames].join("\n");
}
