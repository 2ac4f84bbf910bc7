import { request } from "node:https";
import { text } from "node:stream/consumers";
import { defineResource } from "keelson";
import { z } from "zod";

/** A resource whose v2 calls `size` `replicas`. A size of 13 cannot be converted. */
export function widgetIn(group) {
  const extra = z.looseObject({}).optional();
  return defineResource({
    group,
    version: "v1",
    kind: "Widget",
    plural: "widgets",
    spec: z.object({ size: z.int(), extra }),
    status: z.object({ ready: z.int().optional() }),
  }).withVersion({
    version: "v2",
    spec: z.object({ replicas: z.int(), extra }),
    status: z.object({ ready: z.int().optional() }),
    toStored: ({ spec }) => ({ spec: { size: spec.replicas, extra: spec.extra } }),
    fromStored({ spec }) {
      if (spec.size === 13) throw new Error("unlucky");
      return { spec: { replicas: spec.size, extra: spec.extra } };
    },
  });
}

export function configMap(data = {}) {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a", namespace: "n" }, data };
}

export function reviewText(fields = {}) {
  const request = { uid: "u1", operation: "CREATE", object: configMap(), ...fields };
  return JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
}

export function post(body, headers = {}) {
  return new Request("https://127.0.0.1/", {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body,
    duplex: "half",
  });
}

/** One exchange on a new connection, so that it sees the certificate of the moment. */
export function call(url, { body = reviewText(), headers = {}, ...options }) {
  return new Promise((resolve, reject) => {
    const outgoing = request(
      url,
      {
        method: "POST",
        agent: false,
        headers: { "content-type": "application/json", connection: "keep-alive", ...headers },
        ...options,
      },
      (incoming) => {
        const served = incoming.socket.getPeerX509Certificate().toString();
        text(incoming).then((answer) => resolve({ status: incoming.statusCode, answer, served }), reject);
      },
    );
    outgoing.on("error", reject).end(body);
  });
}
