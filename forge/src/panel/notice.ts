// What stands between the user and a turn, and the next step.

import type { Notice } from "../messages";
import type { AtWork } from "../wire";
import { button, element } from "./dom";
import { host } from "./host";
import { icon } from "./icons";

export function notice({ title, text, cause, code, tenant, steps, tone }: Notice): HTMLElement {
  const address = element("input", {
    value: tenant,
    placeholder: "obsigen.example.com",
    spellcheck: "false",
  });
  const buttons = steps.map(([step, label], index) => {
    const take = () => host.postMessage({ type: "step", step, tenant: address.value });
    return button(index || code ? "quiet" : "", take, label);
  });
  address.addEventListener("keydown", ({ key }) => {
    if (key === "Enter") buttons[0]?.click();
  });
  return element(
    "section",
    { class: `notice ${tone}`, role: tone === "warn" ? "alert" : "status" },
    element("h2", "", icon(tone === "warn" ? "warn" : "mark"), title),
    cause && element("p", "cause", cause),
    element("p", "", text),
    code && element("p", "code", code),
    tenant !== undefined && element("label", "", "Your company's Obsigen address", address),
    buttons.length > 0 && element("div", "buttons", ...buttons),
  );
}

/** A turn that goes on outside the open conversation. */
export function running({ turn, conversation, title }: AtWork): HTMLElement {
  return element(
    "section",
    { class: "running", "aria-label": "Running in another conversation" },
    element("p", { class: "progress", title }, `Still running: ${title || "a plan"}`),
    element(
      "div",
      "buttons",
      button("quiet", () => host.postMessage({ type: "show", conversation }), "Show"),
      button("quiet", () => host.postMessage({ type: "stop", turn }), icon("stop"), "Stop"),
    ),
  );
}

export function greeting(folder: string, isFenced: boolean): HTMLElement {
  return element(
    "section",
    "notice welcome",
    element("h2", "", icon("mark"), `What shall we do in ${folder}?`),
    element(
      "p",
      "",
      isFenced
        ? "Plan only reads. Code edits files and runs commands in a fence, and every turn can be undone."
        : "Plan only reads. Code edits files, and what it changes in this folder can be undone. Commands have " +
            "no fence here, so each one asks you first.",
    ),
  );
}
