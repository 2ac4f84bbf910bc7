// Loads pino when the first default logger is made, so that a program with its own logger never does.
// This file is CommonJS because only `require` is both lazy and synchronous, and bundlers follow it. With `import()`,
// the first lines would wait in a buffer, and be lost if the process ended just then.
// eslint-disable-next-line @typescript-eslint/no-require-imports
exports.loadPino = () => require("pino");
