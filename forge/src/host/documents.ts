// Read-only documents: a file on either side of a turn, and texts such as the audit.

import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import * as vscode from "vscode";
import type { ChangedFile, Versions } from "../wire";
import type { Device } from "./device";
import { runtimePath, uriPath } from "./paths";

const SCHEME = "obsigen";

export class Documents implements vscode.FileSystemProvider {
  readonly onDidChangeFile = new vscode.EventEmitter<vscode.FileChangeEvent[]>().event;
  readonly #contents = new Map<string, Uint8Array>();

  constructor(private readonly device: Device) {}

  register(): vscode.Disposable {
    return vscode.Disposable.from(
      vscode.workspace.registerFileSystemProvider(SCHEME, this, { isCaseSensitive: true, isReadonly: true }),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => this.#contents.delete(uri.toString())),
    );
  }

  async showDiff(turn: string, { file, shown }: ChangedFile, versions: Versions): Promise<void> {
    if ("summary" in versions) return this.showText(`${basename(shown)}.diff`, versions.summary);
    // Under the file's own path, so that a selection in it is judged by that file's rules.
    const sides = (["before", "after"] as const).map((side) => {
      const uri = vscode.Uri.from({ scheme: SCHEME, authority: `${side}-${turn}`, path: uriPath(file) });
      this.#contents.set(uri.toString(), Buffer.from(versions[side], "base64"));
      return uri;
    });
    await vscode.commands.executeCommand("vscode.diff", ...sides, `${basename(shown)} (before ↔ after)`);
  }

  async showText(name: string, text: string): Promise<void> {
    await vscode.window.showTextDocument(this.hold(`/${name}`, Buffer.from(text)));
  }

  /** Until its tab is closed. */
  hold(path: string, content: Uint8Array): vscode.Uri {
    const uri = vscode.Uri.from({ scheme: SCHEME, path, fragment: randomUUID() });
    this.#contents.set(uri.toString(), content);
    return uri;
  }

  /** A diff that was left open outlasts the window, and is then read from the undo store again. */
  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    const held = this.#contents.get(uri.toString());
    if (held) return held;
    if (!uri.authority) return Buffer.from("This text was not kept. Open it again from Obsigen Forge.");
    const [side, turn] = uri.authority.split("-") as ["before" | "after", string];
    await this.device.whenStarted();
    const versions = await this.device.bridge.ask("versions", { turn, file: runtimePath(uri) });
    return "summary" in versions ? Buffer.from(versions.summary) : Buffer.from(versions[side], "base64");
  }

  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    return { type: vscode.FileType.File, ctime: 0, mtime: 0, size: (await this.readFile(uri)).length };
  }

  watch = () => new vscode.Disposable(() => undefined);
  readDirectory = () => [];
  createDirectory = readOnly;
  writeFile = readOnly;
  delete = readOnly;
  rename = readOnly;
}

function readOnly(): never {
  throw vscode.FileSystemError.NoPermissions();
}
