import type { pino } from "pino";

export function loadPino(): typeof pino;
