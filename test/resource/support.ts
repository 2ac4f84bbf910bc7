import { defineResource } from "../../src/resource/define-resource.js";

export const names = { group: "example.com", version: "v1", kind: "Thing", plural: "things" };

export function thing(spec, more = {}) {
  return defineResource({ ...names, spec, ...more });
}

/** The part of a CRD that describes `spec`. */
export function specSchema(spec) {
  return thing(spec).crd().spec.versions[0].schema.openAPIV3Schema.properties.spec;
}
