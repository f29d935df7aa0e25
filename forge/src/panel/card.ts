// The consent card. It has a place of its own below the conversation, where nothing of a turn is drawn.

import type { Asked } from "../messages";
import { button, element } from "./dom";
import { host } from "./host";
import { icon } from "./icons";

const HARMLESS = ["skip", "terminal"];
/** So that a click meant for what stood here a moment ago is no yes. */
const SETTLING_MS = 600;
const READING_MS = 5000;

export function card(question: Asked): HTMLElement {
  const { id, title, typed, request, purpose } = question;
  const end = element("span", "end");
  const hint = element("p", "remark", "Scroll to the end to answer yes.");
  const buttons = question.answers.map(({ answer, label }) => {
    const attributes = { class: answer === "run" ? "" : "quiet", disabled: !HARMLESS.includes(answer) };
    return button(attributes, () => host.postMessage({ type: "answer", id, answer }), label);
  });
  const watcher = new IntersectionObserver((entries) => {
    hint.hidden = entries.some(({ isIntersecting }) => isIntersecting);
    if (!hint.hidden) return;
    watcher.disconnect();
    setTimeout(() => buttons.forEach((each) => (each.disabled = false)), SETTLING_MS);
  });
  hint.hidden = true;
  watcher.observe(end);
  const quoted = (source: string, text: string | null) =>
    text && element("p", "said", source, element("q", "", text));
  const made = element(
    "section",
    {
      class: "card",
      role: "alertdialog",
      "aria-label": title,
      tabindex: "-1",
      "data-warning": question.warning,
    },
    element("p", "source", icon(question.warning ? "warn" : "shield"), "Your computer asks"),
    element("h2", "", title),
    element(
      "div",
      { class: "body", tabindex: "0" },
      quoted("The agent says: ", purpose),
      element("p", "remark", question.details.join(" ")),
      typed ? quoted("You asked: ", typed) : quoted("Your request, as the agent gives it: ", request),
      element("pre", "", question.subject),
      end,
    ),
    hint,
    element("div", "buttons", ...buttons),
  );
  made.addEventListener("keydown", ({ key, repeat }) => {
    if (key === "Escape" && !repeat) host.postMessage({ type: "answer", id, answer: "skip" });
  });
  keepOpenWhileRead(made, id);
  return made;
}

function keepOpenWhileRead(made: HTMLElement, id: string): void {
  let told = -READING_MS;
  const tell = ({ timeStamp }: Event) => {
    if (timeStamp - told < READING_MS) return;
    told = timeStamp;
    host.postMessage({ type: "reading", id });
  };
  for (const name of ["scroll", "keydown", "pointerdown"]) made.addEventListener(name, tell, true);
}
