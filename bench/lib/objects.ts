import { createHash } from "node:crypto";
import { defineResource } from "keelson";
import { z } from "zod";

/** Stable noise: the same label always gives the same hex digits. */
const noise = (label, length = 64) =>
  createHash("sha512").update(String(label)).digest("hex").slice(0, length);
const pick = (label, choices) => choices[parseInt(noise(label, 6), 16) % choices.length];
const below = (label, limit) => parseInt(noise(label, 6), 16) % limit;
export const uidOf = (label) => noise(label, 32).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
export const timeOf = (label) =>
  new Date(Date.UTC(2026, 0, 1) + below(label, 9e6) * 1000).toISOString().replace(".000", "");

/** A running Pod of a ReplicaSet. Pods of one `template` differ only as real replicas do. */
export function pod(namespace, number, template) {
  const id = `${namespace}-${number}`;
  const app = `${pick(`${template}a`, ["api", "web", "worker", "gateway", "indexer", "billing"])}-${noise(template, 6)}`;
  const hash = noise(`${template}h`, 10);
  const token = `kube-api-access-${noise(`${id}t`, 5)}`;
  const probe = (path) => ({
    httpGet: { path, port: 8000 + below(template, 999) },
    periodSeconds: 5 + below(path + template, 25),
  });
  const container = (name, size) => ({
    name,
    image: `registry.example.com/${app}/${name}:${noise(name + template, 12)}`,
    ports: [{ name: name.slice(0, 8), containerPort: 8000 + below(name + template, 999) }],
    env: Array.from({ length: size }, (_, at) => ({
      name: `${pick(`${template}e${at}`, ["DB", "CACHE", "QUEUE", "AUTH", "LOG"])}_${noise(`${template}n${at}`, 6).toUpperCase()}`,
      value: noise(`${template}v${at}`, 8 + below(`${template}l${at}`, 24)),
    })),
    resources: {
      requests: {
        cpu: `${50 + below(name + template, 900)}m`,
        memory: `${64 + below(template + name, 900)}Mi`,
      },
    },
    readinessProbe: probe("/readyz"),
    volumeMounts: [
      { name: token, mountPath: "/var/run/secrets/kubernetes.io/serviceaccount", readOnly: true },
    ],
  });
  const containers = [
    container("main", 2 + below(`${template}s`, 8)),
    ...(below(`${template}c`, 4) ? [] : [container("proxy", 2)]),
  ];
  const [podIP, hostIP] = [
    `10.${number >> 16}.${(number >> 8) & 255}.${number & 255}`,
    `172.16.0.${below(id, 250) + 1}`,
  ];
  return {
    metadata: {
      namespace,
      name: `${app}-${hash}-${noise(id, 7)}`,
      labels: {
        app,
        "pod-template-hash": hash,
        team: pick(`${template}t`, ["red", "green", "blue", "gold"]),
      },
      annotations: { "example.com/config-checksum": noise(`${template}k`) },
      ownerReferences: [
        {
          apiVersion: "apps/v1",
          kind: "ReplicaSet",
          name: `${app}-${hash}`,
          uid: uidOf(template),
          controller: true,
        },
      ],
    },
    spec: {
      nodeName: `node-${below(id, 250)}`,
      serviceAccountName: app,
      containers,
      volumes: [
        {
          name: token,
          projected: {
            sources: [
              { serviceAccountToken: { path: "token" } },
              { configMap: { name: "kube-root-ca.crt" } },
            ],
          },
        },
      ],
    },
    status: {
      phase: "Running",
      podIP,
      hostIP,
      startTime: timeOf(id),
      conditions: [
        "PodReadyToStartContainers",
        "Initialized",
        "Ready",
        "ContainersReady",
        "PodScheduled",
      ].map((type, at) => ({
        type,
        status: "True",
        lastTransitionTime: timeOf(at % 2 ? id : `${id}r`),
      })),
      containerStatuses: containers.map(({ name, image }) => ({
        name,
        image,
        imageID: `${image.split(":")[0]}@sha256:${noise(image)}`,
        containerID: `containerd://${noise(id + name)}`,
        ready: true,
        started: true,
        restartCount: 0,
        state: { running: { startedAt: timeOf(`${id}r`) } },
      })),
    },
  };
}

export const Database = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Database",
  plural: "databases",
  spec: z.object({
    engine: z.string(),
    version: z.string(),
    replicas: z.int(),
    storage: z.object({ size: z.string(), class: z.string() }),
    backup: z.object({ schedule: z.string(), bucket: z.string(), keep: z.int() }),
    parameters: z.record(z.string(), z.string()),
    users: z.array(z.object({ name: z.string(), role: z.string(), secret: z.string() })),
  }),
  status: z.object({ readyReplicas: z.int(), endpoint: z.string(), lastBackup: z.string() }),
});

export function database(namespace, number) {
  const id = `database-${number}`;
  const name = `db-${noise(id, 10)}`;
  const parameters = [
    "max_connections",
    "shared_buffers",
    "work_mem",
    "wal_keep_size",
    "lock_timeout",
    "log_min_duration",
  ];
  return {
    metadata: {
      namespace,
      name,
      labels: { team: pick(id, ["red", "green", "blue"]), tenant: noise(number >> 4, 8) },
    },
    spec: {
      engine: pick(`${id}e`, ["postgres", "mysql"]),
      version: `${12 + below(`${id}v`, 6)}.${below(`${id}w`, 10)}`,
      replicas: 1 + below(`${id}r`, 5),
      storage: { size: `${10 + below(`${id}s`, 500)}Gi`, class: pick(`${id}c`, ["fast", "standard"]) },
      backup: {
        schedule: `${below(id, 60)} ${below(`${id}h`, 24)} * * *`,
        bucket: `s3://backups/${name}`,
        keep: 7,
      },
      parameters: Object.fromEntries(
        parameters.slice(below(`${id}p`, 4)).map((key) => [key, String(below(id + key, 4096))]),
      ),
      users: Array.from({ length: 1 + below(`${id}u`, 4) }, (_, at) => ({
        name: `user-${noise(id + at, 6)}`,
        role: pick(id + at, ["owner", "writer", "reader"]),
        secret: `${name}-user-${at}`,
      })),
    },
    status: {
      observedGeneration: 1,
      readyReplicas: 1,
      endpoint: `${name}.${namespace}.svc:5432`,
      lastBackup: timeOf(`${id}b`),
      conditions: ["Ready", "BackedUp"].map((type) => ({
        type,
        status: "True",
        reason: "Reconciled",
        message: `${type} as of generation 1`,
        observedGeneration: 1,
        lastTransitionTime: timeOf(id + type),
      })),
    },
  };
}
