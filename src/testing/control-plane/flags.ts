/** Files in the data folder, which is every component's working directory. */
export const files = {
  etcdData: "etcd-data",
  // Sockets in a private folder keep other users out of etcd. It insists on names shaped like host:port.
  etcdSocket: "etcd:0",
  etcdPeerSocket: "etcd-peer:0",
  certificates: "certificates",
  servingCertificate: "certificates/apiserver.crt",
  serviceAccountKey: "service-account.key",
  tokens: "tokens.csv",
  kubeconfig: "kubeconfig",
} as const;

export const etcdUrl = `unix://${files.etcdSocket}`;

/** Garbage collection, namespace deletion, service accounts and the workloads. */
export const defaultControllers: readonly string[] = [
  "garbagecollector",
  "namespace",
  "serviceaccount",
  "clusterrole-aggregation",
  "deployment",
  "replicaset",
  "statefulset",
  "daemonset",
  "job",
  "cronjob",
  // Admission puts a finalizer on every volume and claim, and only these take it off.
  "pvc-protection",
  "pv-protection",
];

/** The names that kube-controller-manager knows these by, besides the short ones. */
const longNames = {
  namespace: "namespace-controller",
  job: "job-controller",
  "pvc-protection": "persistentvolumeclaim-protection-controller",
};

/** Whether a list for `--controllers` turns one on. The first entry that names it decides, and then a `*`. */
export function runsController(list: readonly string[] | undefined, name: keyof typeof longNames): boolean {
  const entries = list ?? defaultControllers;
  const entry = entries.find((each) => [name, longNames[name]].includes(each.replace(/^-/, "")));
  return entry ? !entry.startsWith("-") : entries.includes("*");
}

export function etcdFlags(): string[] {
  const peerUrl = `unix://${files.etcdPeerSocket}`;
  return [
    `--data-dir=${files.etcdData}`,
    `--listen-client-urls=${etcdUrl}`,
    `--advertise-client-urls=${etcdUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    "--unsafe-no-fsync",
  ];
}

export function apiServerFlags(port: number, extra: readonly string[]): string[] {
  return override(extra, [
    `--etcd-servers=${etcdUrl}`,
    `--cert-dir=${files.certificates}`,
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    `--secure-port=${port}`,
    "--endpoint-reconciler-type=none",
    `--service-account-key-file=${files.serviceAccountKey}`,
    `--service-account-signing-key-file=${files.serviceAccountKey}`,
    "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
    `--token-auth-file=${files.tokens}`,
    "--authorization-mode=RBAC",
    "--service-cluster-ip-range=10.0.0.0/16",
    "--allow-privileged=true",
    // It would refuse a Pod made just after its namespace, before the default service account exists.
    "--disable-admission-plugins=ServiceAccount",
  ]);
}

export function controllerManagerFlags(controllers: readonly string[], extra: readonly string[]): string[] {
  return override(extra, [
    `--kubeconfig=${files.kubeconfig}`,
    `--controllers=${controllers.join(",")}`,
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=500",
    "--kube-api-burst=1000",
  ]);
}

/** Repeating a flag is not enough, because those that take lists add up. */
function override(extra: readonly string[], defaults: readonly string[]): string[] {
  const nameOf = (flag: string) => flag.split("=")[0];
  const given = new Set(extra.map(nameOf));
  return [...defaults.filter((flag) => !given.has(nameOf(flag))), ...extra];
}
