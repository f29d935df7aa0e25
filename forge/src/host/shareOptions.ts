// The share's options, as arguments of `obsigen-runtime share`, which judges them.

import * as vscode from "vscode";
import type { Share } from "../wire";
import type { Device } from "./device";
import { isFenced } from "./notices";

interface Option extends vscode.QuickPickItem {
  /** It is not offered on a computer that has no fence. */
  needsFence?: boolean;
  /** Gives the command's words, or nothing if the user backs out. */
  choose(): Promise<string[] | undefined> | string[];
}

const NETWORK = {
  off: "Commands reach no server",
  localhost: "Commands reach only the servers that the turn starts",
  on: "Commands reach the network, and can send files out",
};
const ASKING = {
  always: "Before every command and write",
  risky: "Before commands that can delete files or run programs",
  outside: "Only to leave the fence",
};
const ASKING_WITHOUT_FENCE = { always: ASKING.always, risky: "Before every command" };

export async function changeShareOptions(device: Device): Promise<void> {
  const share = device.facts.status?.share;
  if (!share) throw new Error("This folder is not shared. Share it in the Obsigen Forge panel.");
  const hasFence = isFenced(device.facts);
  const options = optionsOf(share, hasFence).filter(({ needsFence }) => hasFence || !needsFence);
  const picked = await vscode.window.showQuickPick(options, {
    placeHolder: `Options of ${share.name}`,
  });
  const words = await picked?.choose();
  if (words) await device.change(...words, "--", share.path);
}

function optionsOf(share: Share, hasFence: boolean): Option[] {
  return [
    { ...choice("Network", "network", share.network, NETWORK), needsFence: true },
    choice("When to ask", "ask", share.ask, hasFence ? ASKING : ASKING_WITHOUT_FENCE),
    toggle("Read-only", "read-only", share.read_only),
    toggle("Work in a copy until I apply", "isolated", share.isolated),
    {
      label: "Verification",
      needsFence: true,
      description: share.verify ?? "none",
      async choose() {
        const prompt = "Runs in the fence after each turn that changed files. Leave it empty for none.";
        const line = await vscode.window.showInputBox({ prompt, value: share.verify ?? "" });
        return line === undefined ? undefined : ["share", `--verify=${line}`];
      },
    },
    {
      ...list("Commands that run unasked", "allow", share.allow, "The start of a command, such as npm test"),
      needsFence: true,
    },
    list("Hidden paths", "hide", share.hide, "A glob, such as customers/**"),
    list("Protected paths", "protect", share.protect, "A glob, such as migrations/"),
    { label: "Stop sharing this folder", choose: () => ["unshare"] },
  ];
}

function choice(label: string, option: string, now: string, values: Record<string, string>): Option {
  const items = Object.entries(values).map(([value, description]) => ({ label: value, description }));
  return {
    label,
    description: now,
    async choose() {
      const picked = await vscode.window.showQuickPick(items, { placeHolder: `${label} (now: ${now})` });
      return picked && ["share", `--${option}=${picked.label}`];
    },
  };
}

function toggle(label: string, option: string, isOn: boolean): Option {
  return {
    label,
    description: isOn ? "on" : "off",
    choose: () => ["share", `--${isOn ? "no-" : ""}${option}`],
  };
}

function list(label: string, option: string, values: string[], prompt: string): Option {
  const removals = values.map((value) => ({ label: "$(close) Remove", description: value }));
  return {
    label,
    description: values.join(", ") || "none",
    async choose() {
      const items = [{ label: "$(add) Add…", description: "" }, ...removals];
      const picked = await vscode.window.showQuickPick(items, { placeHolder: label });
      if (picked?.description) return ["share", `--no-${option}=${picked.description}`];
      const added = picked && (await vscode.window.showInputBox({ prompt }));
      return added ? ["share", `--${option}=${added}`] : undefined;
    },
  };
}
