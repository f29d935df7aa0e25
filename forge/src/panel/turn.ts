// One turn of the conversation.

import type { Review, Turn, TurnState } from "../messages";
import type { News } from "../wire";
import { linksTo, whatChanged } from "./changes";
import { button, counted, element, mark, show } from "./dom";
import { icon } from "./icons";
import { phrase, prose } from "./markdown";
import { inFolder, stepParts } from "./steps";

export interface Setting {
  folder: string;
  isFenced: boolean;
  review: Review | undefined;
  /** It is the last turn, and no message is on its way. */
  isLast: boolean;
  onAccept: (turn: string) => void;
}

export function showTurn(article: HTMLElement, { news, state }: Turn, setting: Setting): void {
  const { folder, isFenced, review, isLast, onAccept } = setting;
  const hasEnded = state.name === "ended";
  const isPlanOnOffer = isLast && state.can.includes("accept");
  const links = linksTo(review, folder);
  article.dataset.state = state.name;
  show(article, [
    ["request", folder, () => request(news, folder)],
    ...stepParts(news.turn, news.steps, folder, links, isFenced),
    news.draft !== "" && ["draft", news.draft, () => prose(news.draft)],
    news.plan.length > 0 && ["proposal", news.plan, () => proposal(news.plan)],
    news.checklist.length > 0 && ["plan", [news.checklist, hasEnded], () => checklist(news, hasEnded)],
    state.text !== "" && ["state", state, () => stateLine(state)],
    isPlanOnOffer && ["accept", null, () => offer(() => onAccept(news.turn))],
    review?.changes
      ? ["changes", [review, news.ending, folder], () => whatChanged(review, folder, news.ending)]
      : null,
    Boolean(news.review) && ["review", [news.review, ...links.keys()], () => prose(news.review, links)],
    ["usage", news.usage, () => usage(news)],
  ]);
}

function stateLine({ name, text }: TurnState): HTMLElement {
  return element("p", name === "ended" ? "remark reason" : "progress", text);
}

function proposal(items: string[]): HTMLElement {
  const list = element("ol", "", ...items.map((item) => element("li", "", phrase(item))));
  return element("section", { class: "proposal", "aria-label": "Plan" }, element("h2", "", "Plan"), list);
}

function request({ prompt, mode, attachments }: News, folder: string): HTMLElement {
  const marks = attachments.map((name) => mark("", icon("file"), inFolder(name, folder)));
  if (mode === "plan") marks.unshift(mark("", "Plan · read-only"));
  const tags = marks.length > 0 && element("div", "marks", ...marks);
  return element("div", "request", element("p", "", prompt), tags);
}

function checklist({ checklist: items }: News, hasEnded: boolean): HTMLElement {
  const done = items.filter((item) => item.done).length;
  const rows = items.map((item) => {
    const tick = { role: "img", "aria-label": item.done ? "done" : "not done" };
    const drawn = element("span", tick, icon(item.done ? "tick" : "circle"));
    return element("li", { "data-done": item.done }, drawn, phrase(item.text));
  });
  return element(
    "details",
    { class: "plan", open: !hasEnded },
    element(
      "summary",
      "line",
      element("span", "verb", `Plan ${done}/${items.length}`),
      element("progress", { value: String(done), max: String(items.length), "aria-hidden": "true" }),
    ),
    element("ol", "", ...rows),
  );
}

function offer(accept: () => void): HTMLElement {
  const hint = element("span", "remark", "Nothing has changed yet. What you type below goes along.");
  return element("div", "offer", button("", accept, "Accept plan"), hint);
}

function usage({ usage: used }: News): HTMLElement {
  const [sent, made] = [used.input_tokens, used.output_tokens].map((count) => count.toLocaleString("en"));
  const tokens = `${used.estimated ? "about " : ""}${sent ?? ""} tokens in, ${made ?? ""} out`;
  return element("p", "usage", `${counted(used.steps, "step")} · ${tokens} · ${used.seconds.toFixed(1)} s`);
}
