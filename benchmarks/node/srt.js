// A warm sandbox-runtime: for each line on standard input, run `true` in it and print the milliseconds.
import { spawnSync } from "node:child_process";
import { createInterface } from "node:readline";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";

await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
});
for await (const _ of createInterface({ input: process.stdin })) {
  const start = performance.now();
  const { status, stderr } = spawnSync(await SandboxManager.wrapWithSandbox("true"), { shell: true });
  SandboxManager.cleanupAfterCommand();
  if (status !== 0) throw new Error(`srt failed: ${stderr}`);
  console.log(performance.now() - start);
}
await SandboxManager.reset();
