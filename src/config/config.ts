/** A program that prints an ExecCredential, as in a kubeconfig's `exec`. */
export interface ExecPlugin {
  /** `client.authentication.k8s.io/v1`, or `v1beta1` of that group. */
  readonly apiVersion: string;
  /** Run without a shell. A bare name is looked up on PATH. */
  readonly command: string;
  readonly args?: readonly string[] | undefined;
  /** Added to this process's environment. */
  readonly env?: Readonly<Record<string, string>> | undefined;
  /** Shown when the command is not installed. */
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
  readonly user: string;
  readonly uid?: string | undefined;
  readonly groups?: readonly string[] | undefined;
  readonly extra?: Readonly<Record<string, readonly string[]>> | undefined;
}

/** Who we are. Each `…File` is reread when it is rotated. `cert` and `key` win over their files. */
export interface User {
  /** A bearer token. It is never refreshed. */
  readonly token?: string | undefined;
  /** Wins over `token` once it can be read. */
  readonly tokenFile?: string | undefined;
  /** The client certificate, as PEM text. */
  readonly cert?: string | undefined;
  readonly certFile?: string | undefined;
  /** The client certificate's key, as PEM text. */
  readonly key?: string | undefined;
  readonly keyFile?: string | undefined;
  /** For basic authentication, with `password`. */
  readonly username?: string | undefined;
  readonly password?: string | undefined;
  /** Not run if there is a token, a password or a client certificate. */
  readonly exec?: ExecPlugin | undefined;
  readonly impersonate?: Impersonation | undefined;
}

/** Where a cluster is and who we are there. Plain data: `{ ...config, namespace }` is a Config too. */
export interface Config {
  /** The base URL. It may have a path prefix. */
  readonly server: string;
  /** For calls that name none: the context's or the pod's, else `"default"`. */
  readonly namespace: string;
  /** The authorities to trust, as PEM text. Default: those that Node trusts. */
  readonly ca?: string | undefined;
  /** Used when there is no `ca`, and reread when it is rotated. */
  readonly caFile?: string | undefined;
  /** The name to ask for and verify. Default: the host of `server`. */
  readonly tlsServerName?: string | undefined;
  /** Accepts any server certificate. Default: false. */
  readonly insecureSkipTlsVerify?: boolean | undefined;
  /** An http, https or socks5 URL. Default: from HTTPS_PROXY, HTTP_PROXY and NO_PROXY. */
  readonly proxyUrl?: string | undefined;
  /** Does not ask for compressed responses. Default: false. */
  readonly disableCompression?: boolean | undefined;
  /** Default: anonymous. */
  readonly user?: User | undefined;
}

/** The part of @kubernetes/client-node's `KubeConfig` that keelson reads. */
export interface KubeConfigLike {
  getCurrentContext(): string;
  getContextObject(name: string): object | null;
  getCurrentCluster(): object | null;
  getCurrentUser(): object | null;
}

export type ConfigSource = Config | KubeConfigLike;

export type Environment = Readonly<Record<string, string | undefined>>;

/** The configuration is missing or wrong, or its credentials cannot be had. It never quotes a secret. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";
}
