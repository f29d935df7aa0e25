// The panel: the conversation, and below it the consent card and the message box.

import type { PanelState, Review, ToPanel, Turn } from "../messages";
import { card } from "./card";
import { Composer } from "./composer";
import { DeviceTurns } from "./deviceTurns";
import { element, show } from "./dom";
import { host } from "./host";
import { greeting, notice, running } from "./notice";
import { showTurn } from "./turn";
import "./base.css";
import "./panel.css";

const NEAR_THE_END_PX = 40;
const CLOSED = "The tenant no longer has this conversation. Your next message starts a new one.";

const conversation = element("div", { class: "turns", role: "log", "aria-label": "Conversation" });
const deviceTurns = new DeviceTurns();
const scroller = element("main", { tabindex: "0" }, deviceTurns.root, conversation);
const others = element("div", "others");
const notices = element("div", "notices");
const consent = element("div", "consent");
const composer = new Composer();
const turns = new Map<string, Turn>();
const reviews = new Map<string, Review>();
/** So that news of one turn does not go through all the others. */
const drawnFrom = new WeakMap<HTMLElement, unknown[]>();
let state: PanelState | null = null;
let followsTheEnd = true;

function receive(message: ToPanel): void {
  switch (message.type) {
    case "questions": {
      const hadTheKeyboard = consent.contains(document.activeElement);
      show(
        consent,
        message.questions.slice(0, 1).map((question) => [question.id, null, () => card(question)]),
      );
      if (hadTheKeyboard && !consent.contains(document.activeElement)) composer.focus();
      return;
    }
    case "draft":
      composer.restore(message.draft);
      return;
    case "focus":
      (consent.querySelector<HTMLElement>(".card") ?? composer).focus();
      return;
    case "sent":
      composer.sent(message.prompt, message.acceptsPlan);
      followsTheEnd = true;
      return;
    case "state":
      state = message.state;
      break;
    case "turns":
      if (turns.keys().next().value !== message.turns[0]?.news.turn) followsTheEnd = true;
      turns.clear();
      for (const turn of message.turns) turns.set(turn.news.turn, turn);
      break;
    case "review":
      reviews.set(message.review.turn, message.review);
      break;
    case "turn":
      turns.set(message.turn.news.turn, message.turn);
  }
  if (state) draw(state);
}

function draw(now: PanelState): void {
  const all = [...turns.values()];
  const { folder, isFenced, error, notice: told, elsewhere } = now;
  // With a tenant and a conversation, the history has the other turns.
  const listed = all.length && now.isOnline ? [] : now.deviceTurns;
  document.body.classList.toggle("empty", !all.length);
  scroller.hidden = !all.length && !listed.length;
  composer.root.hidden = !all.length && told !== null && !told.passable;
  composer.show(now, now.isClosed ? ["send"] : (all.at(-1)?.state.can ?? ["send"]));
  show(notices, [
    told
      ? ["notice", told, () => notice(told)]
      : !all.length && ["greeting", [folder, isFenced], () => greeting(folder, isFenced)],
    now.isClosed && ["closed", null, () => element("p", "remark", CLOSED)],
    error !== "" && ["error", error, () => element("p", { class: "error", role: "alert" }, error)],
  ]);
  show(
    others,
    elsewhere.map((each) => [each.turn, each, () => running(each)]),
  );
  deviceTurns.show(listed, reviews, folder, !now.isOnline && !all.length);
  show(
    conversation,
    all.map(({ news }) => [news.turn, null, () => element("article", "")]),
  );
  const onAccept = (turn: string) => host.postMessage({ type: "accept", turn, prompt: composer.text });
  all.forEach((turn, index) => {
    const [article, review] = [conversation.children[index] as HTMLElement, reviews.get(turn.news.turn)];
    const isLast = turn === all.at(-1) && !now.sending && !now.isClosed;
    const inputs = [turn, review, folder, isFenced, isLast];
    if (drawnFrom.get(article)?.every((input, place) => input === inputs[place])) return;
    drawnFrom.set(article, inputs);
    showTurn(article, turn, { folder, isFenced, review, isLast, onAccept });
  });
}

document.body.append(scroller, notices, others, consent, composer.root);
const keepAtTheEnd = new ResizeObserver(() => {
  if (followsTheEnd && turns.size) scroller.scrollTop = scroller.scrollHeight;
});
keepAtTheEnd.observe(conversation);
keepAtTheEnd.observe(scroller);
let lastTop = 0;
scroller.addEventListener("scroll", () => {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  const isAtTheEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX;
  followsTheEnd = isAtTheEnd || (followsTheEnd && scrollTop >= lastTop);
  lastTop = scrollTop;
});
// What the user opens stays where it is.
scroller.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("summary")) followsTheEnd = false;
});
window.addEventListener("message", ({ data }: MessageEvent<ToPanel>) => receive(data));
window.addEventListener("focus", () => host.postMessage({ type: "refresh" }));
host.postMessage({ type: "ready" });
