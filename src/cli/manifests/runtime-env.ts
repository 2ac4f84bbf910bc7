/**
 * The environment that keeps an operator's resident memory near what it really uses.
 *
 * The template's Dockerfile sets it, and the generated Deployment does not: a Deployment's variable silently replaces
 * the image's, and an image's NODE_OPTIONS may load something that matters, such as tracing. Both are read as the
 * process starts, so `keelson run` cannot set them for itself.
 */
export const runtimeEnv: Record<string, string> = {
  // glibc maps each block of 128 KiB or more by itself, and gives it back when it is freed. Unless the threshold is
  // set, glibc raises it at the first such free, and the buffers of a large list then stay in the process for good.
  MALLOC_MMAP_THRESHOLD_: "131072",
  // Holds each half of V8's young generation to 8 MiB. V8 otherwise grows it under load to suit the machine's memory,
  // although what a run allocates dies so soon that the extra room saves no CPU.
  NODE_OPTIONS: "--max-semi-space-size=8",
};
