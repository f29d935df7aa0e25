// Keeps the Runtime told of the files that have unsaved changes in this window.

import * as vscode from "vscode";
import type { Device } from "./device";
import { runtimePath } from "./paths";

export function reportUnsaved(device: Device): vscode.Disposable {
  let told = "";
  const report = () => {
    const paths = unsavedPaths();
    if (!device.facts.status || told === JSON.stringify(paths)) return;
    told = JSON.stringify(paths);
    device.bridge.ask("unsaved", { paths }).catch(() => (told = ""));
  };
  return vscode.Disposable.from(
    device.reached.event(() => {
      told = "";
      report();
    }),
    vscode.workspace.onDidChangeTextDocument(report),
    vscode.workspace.onDidSaveTextDocument(report),
    vscode.workspace.onDidCloseTextDocument(report),
    vscode.window.tabGroups.onDidChangeTabs(report),
  );
}

/** Tabs cover notebooks, custom editors, and buffers that were restored but not yet shown. */
function unsavedPaths(): string[] {
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs).filter((tab) => tab.isDirty);
  const uris = [
    ...vscode.workspace.textDocuments.filter((document) => document.isDirty).map(({ uri }) => uri),
    ...tabs.map((tab) => (tab.input as { uri?: vscode.Uri } | undefined)?.uri),
  ];
  return [...new Set(uris.flatMap((uri) => (uri?.scheme === "file" ? [runtimePath(uri)] : [])))].sort();
}
