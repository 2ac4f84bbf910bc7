import { writeFile } from "node:fs/promises";

export interface Access {
  readonly server: string;
  /** PEM text. */
  readonly ca: string;
  readonly token: string;
  readonly namespace?: string | undefined;
}

/** Writes a kubeconfig that only this user can read. */
export async function writeKubeconfig(path: string, { server, ca, token, namespace }: Access): Promise<void> {
  const name = "keelson";
  const cluster = { server, "certificate-authority-data": Buffer.from(ca).toString("base64") };
  const kubeconfig = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    "current-context": name,
  };
  await writeFile(path, JSON.stringify(kubeconfig, null, 2), { mode: 0o600 });
}
