export { endpointSliceController } from "./controller.js";
export type { EndpointSliceControllerOptions, PlanOptions } from "./options.js";
export { type Plan, planEndpointSlices } from "./plan.js";
