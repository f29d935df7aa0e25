// The Runtime's messages name `obsigen-runtime`. This gives that command to the editor's own terminals.

import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import type * as vscode from "vscode";
import type { Device } from "./device";
import type { Program } from "./programs";

export function offerCommand(context: vscode.ExtensionContext, device: Device): vscode.Disposable {
  return device.reached.event((reached) => {
    if (reached !== "runtime") return;
    const folder = join(context.globalStorageUri.fsPath, "bin");
    const { name, text } = scriptFor(device.runtime.program, process.platform);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, name), text, { mode: 0o700 });
    // Last, so that an installed one wins.
    context.environmentVariableCollection.append("PATH", delimiter + folder);
  });
}

export function scriptFor(program: Program, platform: string): { name: string; text: string } {
  if (platform !== "win32") {
    const words = program.map((word) => `'${word.replaceAll("'", "'\\''")}'`);
    return { name: "obsigen-runtime", text: `#!/bin/sh\nexec ${words.join(" ")} "$@"\n` };
  }
  // No .cmd file, which would run what follows an "&" in a file's name.
  // PowerShell takes curly quotes for quotes too, and its version 5 reads UTF-8 only after a byte order mark.
  const words = program.map((word) => `'${word.replace(/['\u2018-\u201b]/g, "$&$&")}'`);
  return { name: "obsigen-runtime.ps1", text: `\ufeff& ${words.join(" ")} @args\nexit $LASTEXITCODE\n` };
}
