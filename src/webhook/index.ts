export { defineMutator, defineValidator } from "./admission.js";
export type { AdmissionContext } from "./context.js";
export { defineConverter } from "./converter.js";
export { type WebhookManifestOptions, webhookManifests, type WebhookManifests } from "./manifests.js";
export { webhookServer, type WebhookServer } from "./server.js";
export type { WebhookServerOptions } from "./server-options.js";
export type { Webhook } from "./webhook.js";
