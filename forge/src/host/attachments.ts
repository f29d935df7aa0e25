// What is to go with the next message. The Runtime reads it, by a turn's rules, when that is sent.

import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import * as vscode from "vscode";
import type { Attachment } from "../wire";
import type { Device } from "./device";
import { below, runtimePath } from "./paths";
import type { Workspace } from "./workspace";

export class Attachments {
  readonly changed = new vscode.EventEmitter<void>();

  constructor(
    private readonly device: Device,
    private readonly workspace: Workspace,
  ) {}

  get #all(): Map<string, Attachment> {
    return new Map(this.workspace.draft<[string, Attachment][]>("attachments", []));
  }

  set #all(all: Map<string, Attachment>) {
    this.workspace.keepDraft("attachments", [...all]);
    this.changed.fire();
  }

  get listed(): { id: string; name: string }[] {
    return [...this.#all].map(([id, { name }]) => ({ id, name }));
  }

  /** A file that has unsaved changes goes as the user sees it. */
  get outgoing(): Attachment[] {
    return [...this.#all.values()].map((each) => {
      const open = vscode.workspace.textDocuments.find(
        ({ uri }) => uri.scheme === "file" && runtimePath(uri) === each.path,
      );
      if (each.selection || !open?.isDirty) return each;
      return { ...each, selection: { before: "", text: open.getText(), after: "" } };
    });
  }

  async addSelection(editor = vscode.window.activeTextEditor): Promise<void> {
    if (!editor || editor.selection.isEmpty) throw new Error("Select some text in an editor first.");
    const { document } = editor;
    const whole = document.getText();
    for (const { start, end } of editor.selections.filter((selection) => !selection.isEmpty)) {
      const [from, to] = [document.offsetAt(start), document.offsetAt(end)];
      const [first, last] = [start.line + 1, end.character ? end.line + 1 : end.line];
      await this.#add({
        name: `${this.#nameOf(document.uri)}:${first}${last > first ? `-${last}` : ""}`,
        ...(document.isUntitled ? {} : { path: runtimePath(document.uri) }),
        selection: { before: whole.slice(0, from), text: whole.slice(from, to), after: whole.slice(to) },
      });
    }
  }

  async addFiles(uris: readonly vscode.Uri[]): Promise<void> {
    if (uris.some(({ scheme }) => scheme !== "file")) {
      throw new Error("That file is not on the workspace's computer. Copy it there, or paste an image.");
    }
    for (const uri of uris) await this.#add({ name: this.#nameOf(uri), path: runtimePath(uri) });
  }

  async addImage(name: string, image: string): Promise<void> {
    await this.#add({ name, image });
  }

  async pick(): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    const browse = async () => {
      const uris = await vscode.window.showOpenDialog({ canSelectMany: true, openLabel: "Attach" });
      await this.addFiles(uris ?? []);
    };
    const ways = [{ label: "$(folder-opened) A file, an image or a document…", add: browse }];
    if (editor?.document.uri.scheme === "file") {
      ways.unshift({ label: "$(file) The open file", add: () => this.addFiles([editor.document.uri]) });
    }
    if (editor && !editor.selection.isEmpty) {
      ways.unshift({ label: "$(selection) The selection", add: () => this.addSelection(editor) });
    }
    await (await vscode.window.showQuickPick(ways, { placeHolder: "Attach" }))?.add();
  }

  remove(...ids: string[]): void {
    this.#all = new Map([...this.#all].filter(([id]) => !ids.includes(id)));
  }

  async #add(attachment: Attachment): Promise<void> {
    if (attachment.path !== undefined) await this.device.bridge.ask("check", { path: attachment.path });
    const same = [...this.#all].find(
      ([, { name, path }]) => name === attachment.name && path === attachment.path,
    );
    this.#all = this.#all.set(same && attachment.image === undefined ? same[0] : randomUUID(), attachment);
  }

  /** As a tool would name it, so that the model can go on to read the rest. */
  #nameOf(uri: vscode.Uri): string {
    const { folder, status } = this.device.facts;
    const inside = folder !== null && uri.scheme !== "untitled" && below(folder, runtimePath(uri));
    return inside && status?.share ? `${status.share.name}/${inside}` : basename(uri.path);
  }
}
