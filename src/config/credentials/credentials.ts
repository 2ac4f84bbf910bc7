import type { CallOptions } from "../../core/options.js";

/** PEM text for a connection. The object is replaced only when its content changes. */
export interface TlsMaterial {
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

/** What one request presents to the server. */
export interface Credential {
  /** `authorization` and the impersonation headers, with lower-case names. */
  readonly headers: Readonly<Record<string, string | readonly string[]>>;
  /** A new object here means that new requests need a new connection. */
  readonly tls: TlsMaterial;
}

/** A source of credentials that keeps them fresh. It holds no timer, so it needs no closing. */
export interface Credentials {
  /** Concurrent calls share one refresh. */
  current(options?: CallOptions): Promise<Credential>;
  /**
   * Reports a 401 or a failed TLS handshake, so that files are reread and plugins run again.
   * Resolves to whether there is now a different credential, worth one more try.
   */
  rejected(credential: Credential, options?: CallOptions): Promise<boolean>;
}
