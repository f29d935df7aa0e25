// A turn's steps: the model's text, and each read, edit and command.

import type { Step, Toned } from "../wire";
import { button, type Child, counted, element, mark, type Part } from "./dom";
import { host } from "./host";
import { type Icon, icon } from "./icons";
import { type Links, prose } from "./markdown";

/** panel.css shows four lines of a subject. */
const MAY_BE_CUT = /\n|.{100}/;
const ICONS: [RegExp, Icon][] = [
  [/^(run|job)_/, "run"],
  [/^(find|search|query|list)_/, "search"],
  [/^(read|view)_/, "file"],
];

export function stepParts(
  turn: string,
  steps: Step[],
  folder: string,
  links: Links,
  isFenced: boolean,
): Part[] {
  const groups: [Step, ...Step[]][] = [];
  // The plan has a list of its own.
  for (const step of steps.filter(({ tool }) => tool !== "tick_plan" && tool !== "propose_plan")) {
    const last = groups.at(-1);
    if (last && isRead(last[0]) && isRead(step)) last.push(step);
    else groups.push([step]);
  }
  return groups.map((group) => [
    `step ${group[0].number}`,
    [group, folder, isFenced, group[0].kind === "text" && [...links.keys()]],
    () => (group.length > 1 ? reads(group, folder) : single(turn, group[0], folder, links, isFenced)),
  ]);
}

export function lines(toned: Toned[]): HTMLElement {
  const rows = toned.map(([tone, text]) => element("span", { "data-tone": tone }, text));
  return element("pre", { class: "lines", tabindex: "0" }, ...rows);
}

export function inFolder(path: string, folder: string): string {
  return path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path;
}

function isRead({ tool, state }: Step): boolean {
  return tool === "read_file" && state === "done";
}

function reads(group: Step[], folder: string): HTMLElement {
  const paths = [...new Set(group.map(({ subject }) => inFolder(subject, folder)))];
  const verb = element("span", "verb", `Read ${counted(paths.length, "file")}`);
  const list = element("ul", "paths", ...paths.map((path) => element("li", "", path)));
  return element("details", "step", element("summary", "line", icon("file"), verb), list);
}

function single(turn: string, step: Step, folder: string, links: Links, isFenced: boolean): HTMLElement {
  if (step.kind === "text") return prose(step.text, links);
  if (step.kind !== "call") return element("p", "remark", step.text);
  const isCommand = step.tool === "run_command";
  const line: Child[] = [
    icon(ICONS.find(([tools]) => tools.test(step.tool))?.[1] ?? "edit"),
    element("span", "verb", step.verb),
    element("code", "subject", isCommand ? step.subject : inFolder(step.subject, folder)),
    element(
      "span",
      "marks",
      isCommand && fenceMark(step, isFenced),
      ...step.marks.map((toned) => mark(...toned)),
    ),
  ];
  const more = () => host.postMessage({ type: "whole", turn, step: step.number });
  const body = [
    step.text !== "" && element("p", "remark", step.text),
    step.lines.length > 0 && lines(step.lines),
    (step.shortened || MAY_BE_CUT.test(step.subject)) && button("link", more, "Show all of it"),
  ].filter(Boolean);
  const attributes = { class: "step", "data-state": step.state };
  if (!body.length) return element("div", attributes, element("div", "line", ...line));
  const open = isCommand || step.text !== "";
  return element("details", { ...attributes, open }, element("summary", "line", ...line), ...body);
}

function fenceMark({ state, marks }: Step, isFenced: boolean): Child {
  if (state !== "done" || marks.some(([, text]) => text === "outside the fence")) return null;
  if (!isFenced) return mark("warn", "no fence");
  const made = mark("fence", icon("shield"), "fenced");
  made.title = "It ran in the sandbox";
  return made;
}
