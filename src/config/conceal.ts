import type { Config } from "./config.js";

const hidden = "[hidden]";

function withoutUndefined<T extends object>(object: T): T {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as T;
}

/** A copy that prints with some fields replaced. The hooks are not enumerable, so it is still plain data. */
function printedWith<T extends object>(object: T, replacements: Partial<Record<keyof T, unknown>>): T {
  const copy = withoutUndefined(object);
  const shown = { value: () => withoutUndefined({ ...copy, ...replacements }) };
  return Object.defineProperties(copy, { toJSON: shown, [Symbol.for("nodejs.util.inspect.custom")]: shown });
}

/** Keeps secrets out of console.log and JSON.stringify. `user` hides its own, so that it can be spread. */
export function conceal(config: Config): Config {
  const { user, proxyUrl } = config;
  const exec = user?.exec;
  const concealedUser =
    user &&
    printedWith(user, {
      token: user.token && hidden,
      key: user.key && hidden,
      password: user.password && hidden,
      // A certificate may share its file with its key, and plugins take secrets as arguments and variables.
      cert: user.cert && hidden,
      exec: exec && { apiVersion: exec.apiVersion, command: exec.command },
    });
  return printedWith(
    { ...config, user: concealedUser },
    { proxyUrl: proxyUrl?.replace(/^(\w+:\/\/)?.*@/s, `$1${hidden}@`) },
  );
}
