import { readFile } from "node:fs/promises";
import type { Clock } from "../core/clock.js";
import type { Logger } from "../core/logger.js";
import type { Config } from "./config.js";
import type { Credential, Credentials } from "./credentials.js";

export function openCredentials(config: Config, options: { clock: Clock; logger: Logger }): Credentials {
  const read = async (text?: string, file?: string) => text ?? (file ? readFile(file, "utf8") : undefined);
  const load = async (): Promise<Credential> => {
    const { user } = config;
    const token = await read(user?.token, user?.tokenFile);
    options.logger.debug("Read the credentials");
    return {
      headers: token ? { authorization: `Bearer ${token.trim()}` } : {},
      tls: {
        ca: await read(config.ca, config.caFile),
        cert: await read(user?.cert, user?.certFile),
        key: await read(user?.key, user?.keyFile),
      },
    };
  };
  let loaded: Promise<Credential> | undefined;
  return { current: () => (loaded ??= load()), rejected: () => Promise.resolve(false) };
}
