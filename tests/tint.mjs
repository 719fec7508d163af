// node tint.mjs DAWN FILE: reads a JSON list of WGSL programs, and writes Tint's errors as [program, line, message].
// They go to a file, because Dawn prints to standard output too.
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { create } = await import(pathToFileURL(`${process.argv[2]}/index.js`));
globalThis.gpu = create(["backend=null"]); // its device dies with it
const device = await (await gpu.requestAdapter()).requestDevice();

const errors = [];
for (const [number, code] of JSON.parse(readFileSync(0, "utf8")).entries()) {
  device.pushErrorScope("validation");
  const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
  const refusal = await device.popErrorScope();
  if (refusal) errors.push([number, messages.find(({ type }) => type === "error")?.lineNum ?? 0, refusal.message]);
}
device.destroy();
writeFileSync(process.argv[3], JSON.stringify(errors));
process.exit();
