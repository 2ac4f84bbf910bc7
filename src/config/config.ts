/** A program that prints an ExecCredential, as in a kubeconfig's `exec`. */
export interface ExecPlugin {
  /** Either `client.authentication.k8s.io/v1`, or `v1beta1` of that group. */
  readonly apiVersion: string;
  /**
   * The program, which is run without a shell. A bare name is looked up on PATH. On Windows, run a `.cmd` or `.bat`
   * file by giving `cmd.exe`, with `/c` and the file's path as the first `args`.
   */
  readonly command: string;
  /** Its arguments. Default: none. */
  readonly args?: readonly string[] | undefined;
  /** Variables to add to this process's environment. Default: none. */
  readonly env?: Readonly<Record<string, string>> | undefined;
  /** The text that is shown when the command is not installed. */
  readonly installHint?: string | undefined;
  /** Whether the plugin may use the terminal. Default: `"IfAvailable"`. */
  readonly interactiveMode?: "Never" | "IfAvailable" | "Always" | undefined;
  /** Tells the plugin about the cluster. Default: false. */
  readonly provideClusterInfo?: boolean | undefined;
  /** The cluster's `client.authentication.k8s.io/exec` extension, passed with `provideClusterInfo`. */
  readonly clusterConfig?: unknown;
}

/** Whom to act as, once authenticated. */
export interface Impersonation {
  /** The user's name. */
  readonly user: string;
  /** The user's UID. */
  readonly uid?: string | undefined;
  /** The user's groups. */
  readonly groups?: readonly string[] | undefined;
  /** Further attributes of the user, such as scopes. */
  readonly extra?: Readonly<Record<string, readonly string[]>> | undefined;
}

/** Who we are. Each `…File` is reread when it is rotated. `cert` and `key` win over their files. */
export interface User {
  /** A bearer token. It is never refreshed. */
  readonly token?: string | undefined;
  /** The path of a bearer token. It wins over `token` once it can be read. */
  readonly tokenFile?: string | undefined;
  /** The client certificate, as PEM text. */
  readonly cert?: string | undefined;
  /** The path of the client certificate, which is used when there is no `cert`. */
  readonly certFile?: string | undefined;
  /** The client certificate's key, as PEM text. */
  readonly key?: string | undefined;
  /** The path of its key, which is used when there is no `key`. */
  readonly keyFile?: string | undefined;
  /** The user's name for basic authentication. */
  readonly username?: string | undefined;
  /** The password for basic authentication. */
  readonly password?: string | undefined;
  /**
   * A credential plugin, as in a kubeconfig. It is not run if there is a token, a password or a client certificate. It
   * may return a token, a client certificate or both, which are kept until they expire or meet a 401. Waiting calls
   * share one process, which is killed if they all abort. The plugin may take 2 minutes, or 10 with a terminal,
   * regardless of `timeoutMs`, and writes to your standard error.
   */
  readonly exec?: ExecPlugin | undefined;
  /** Whom to act as, once authenticated. Default: nobody else. */
  readonly impersonate?: Impersonation | undefined;
}

/**
 * Where a cluster is, and who the caller is there. It is plain data, so `{ ...config, namespace }` is a Config too.
 *
 * Token, CA, certificate and key files are read again by the first call that comes 50 seconds after the last read, and
 * at once after a 401 or a failed TLS handshake. New certificates get a new connection, while running requests finish
 * on the old one. If a file is missing, empty or cut off, or a certificate does not match its key, the last good copy
 * stays in use and one warning is logged.
 */
export interface Config {
  /**
   * The base URL. It may have a path prefix. As in kubectl, one without a scheme means plain HTTP. For `kubectl proxy`,
   * give its address and no `user`.
   */
  readonly server: string;
  /**
   * The namespace of calls that name none. `loadConfig` gives the context's or the Pod's, and otherwise `"default"`.
   */
  readonly namespace: string;
  /**
   * The authorities to trust, as PEM text. An intermediate needs no root. Default: those that Node trusts, and from
   * Node 22.15 the system's too.
   */
  readonly ca?: string | undefined;
  /** The path of the authorities to trust. It is used when there is no `ca`, and is read again when it is rotated. */
  readonly caFile?: string | undefined;
  /** The name to ask for and verify. Default: the host of `server`. */
  readonly tlsServerName?: string | undefined;
  /** Accepts any server certificate. Default: false. */
  readonly insecureSkipTlsVerify?: boolean | undefined;
  /**
   * The proxy's http, https or socks5 URL. It may hold a percent-encoded `user:password@`. The proxy resolves the
   * server's name. An HTTP or HTTPS proxy must allow CONNECT to an https server's port, and is handed whole requests
   * for a plain HTTP server. Default: from HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
   */
  readonly proxyUrl?: string | undefined;
  /** Does not ask for compressed responses. Default: false. */
  readonly disableCompression?: boolean | undefined;
  /** The credentials. Each file is read again when it is rotated. Default: anonymous. */
  readonly user?: User | undefined;
}

/** The part of `@kubernetes/client-node`'s `KubeConfig` that keelson reads. */
export interface KubeConfigLike {
  getCurrentContext(): string;
  getContextObject(name: string): object | null;
  getCurrentCluster(): object | null;
  getCurrentUser(): object | null;
}

/**
 * A `Config`, or the `KubeConfig` of `@kubernetes/client-node`. The current context of a `KubeConfig` is read at the
 * first call.
 */
export type ConfigSource = Config | KubeConfigLike;

export type Environment = Readonly<Record<string, string | undefined>>;

/** The configuration is missing or wrong, or its credentials cannot be had. It never quotes a secret. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";
}
