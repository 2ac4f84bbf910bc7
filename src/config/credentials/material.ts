import { type Config, ConfigError, type User } from "../config.js";
import { readCredentialFile } from "../files.js";
import { basic, bearer } from "./headers.js";
import { isCutShort, type KeyPair, parseCertificates, parseKeyPair } from "./pem.js";

export interface ReadOptions {
  /** There is a good copy to keep, so a file that looks half written is a failure. */
  readonly isReread?: boolean;
}

async function readPem(text: string | undefined, file: string | undefined, { isReread }: ReadOptions) {
  if (text || !file) return text || undefined;
  const pem = await readCredentialFile(file);
  if (isReread && isCutShort(pem)) throw new ConfigError(`${file} ends in the middle of a PEM block.`);
  return pem;
}

export async function readAuthorities(
  { ca, caFile }: Pick<Config, "ca" | "caFile">,
  options: ReadOptions = {},
): Promise<string | undefined> {
  const pem = await readPem(ca, caFile, options);
  return pem === undefined ? undefined : parseCertificates(pem, (!ca && caFile) || "The authority's data");
}

export async function readKeyPair(user: User, options: ReadOptions = {}): Promise<KeyPair | undefined> {
  const cert = await readPem(user.cert, user.certFile, options);
  if (cert === undefined) return undefined;
  const key = await readPem(user.key, user.keyFile, options);
  if (key === undefined) throw new ConfigError("The client certificate has no key. Add the key.");
  return parseKeyPair(
    { cert, key },
    {
      cert: (!user.cert && user.certFile) || "The client certificate's data",
      key: (!user.key && user.keyFile) || "The client key's data",
    },
  );
}

/** The `authorization` header. */
export async function readAuthorization(user: User, options: ReadOptions = {}): Promise<string | undefined> {
  const { token, tokenFile, username, password } = user;
  try {
    if (tokenFile) return bearer(await readCredentialFile(tokenFile), tokenFile);
  } catch (error) {
    if (!token || options.isReread) throw error;
  }
  if (token) return bearer(token, "The token");
  return username ? basic(username, password) : undefined;
}
