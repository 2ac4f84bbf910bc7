#!/usr/bin/env node
import { exitWith } from "./exit.js";
import { main } from "./program.js";

await exitWith(() => main(process.argv));
