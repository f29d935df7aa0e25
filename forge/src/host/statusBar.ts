// The status bar's item, and the menu behind it.

import * as vscode from "vscode";
import type { Device } from "./device";
import { type Facts, isFenced, noticeFor } from "./notices";
import type { Turns } from "./turns";

export function showStatus(device: Device, turns: Turns): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right, 100);
  item.name = "Obsigen";
  item.command = "obsigen.menu";
  const show = () => {
    const state = stateOf(device.facts) + (turns.atWork.length ? " · turn running" : "");
    const { status } = device.facts;
    // Only a fence keeps a command off the network.
    const limit = isFenced(device.facts) ? `network ${status?.share?.network ?? ""}` : "no fence";
    const words = `Obsigen: ${state}${status?.share ? ` · ${limit}` : ""}`;
    item.text = `$(${status?.paused ? "debug-pause" : "shield"}) ${words}`;
    item.accessibilityInformation = { label: words, role: "button" };
    item.tooltip = noticeFor(device.facts)?.title ?? `Connected to ${status?.tenant ?? ""}`;
    item.backgroundColor = status?.paused
      ? new vscode.ThemeColor("statusBarItem.warningBackground")
      : undefined;
    item.show();
  };
  return vscode.Disposable.from(item, device.changed.event(show), turns.changed.event(show));
}

export async function showMenu({ facts: { status } }: Device, turns: Turns): Promise<void> {
  const items = [
    ...(turns.atWork.length ? [{ label: "$(debug-stop) Stop the turn", command: "stop" }] : []),
    status?.paused
      ? { label: "$(debug-continue) Resume", command: "resume" }
      : {
          label: "$(debug-pause) Pause",
          description: "stop all of the agent's work at once",
          command: "pause",
        },
    { label: "$(checklist) Today's audit", command: "audit" },
    { label: "$(settings-gear) Share options…", command: "shareOptions" },
    { label: "$(comment) Go to the panel", command: "ask" },
    { label: "$(sign-out) Sign out and revoke this device", command: "signOut" },
  ];
  const picked = await vscode.window.showQuickPick(items, { placeHolder: "Obsigen" });
  if (picked) await vscode.commands.executeCommand(`obsigen.${picked.command}`);
}

function stateOf({ status, failure, folder }: Facts): string {
  if (failure || folder === null) return "off";
  if (!status) return "starting";
  if (status.paused) return "paused";
  if (!status.logged_in) return status.revoked ? "revoked" : "signed out";
  if (!status.share) return "folder not shared";
  return status.online ? "online" : status.connecting ? "connecting" : "offline";
}
