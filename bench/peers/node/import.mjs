const began = performance.now();
for (const specifier of process.argv.slice(2)) await import(specifier);
console.log(JSON.stringify({ wallMs: performance.now() - began }));
