// Follows turns as they happen, and sends forms without losing what was typed.
// All markup comes from the tenant's templates; this file makes none from data.

const thread = document.querySelector(".thread");
const problem = document.querySelector(".problem");
const composer = document.querySelector(".composer");
const RECONNECT_MS = 1000;

function report(message) {
  problem.textContent = message;
  problem.hidden = !message;
}

function parsed(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

function toBottom() {
  thread.scrollIntoView({ block: "end" });
}

function show(turn, news) {
  const wasAtBottom = thread.getBoundingClientRect().bottom < innerHeight + 80;
  const steps = turn.querySelector(".steps");
  for (const step of [...parsed(news.steps).children]) {
    const old = steps.querySelector(`[data-step="${step.dataset.step}"]`);
    old ? old.replaceWith(step) : steps.append(step);
  }
  turn.querySelector(".draft").replaceChildren(parsed(news.draft));
  turn.querySelector(".ending").replaceChildren(parsed(news.ending));
  document.querySelector(`[data-usage="${turn.id}"]`).replaceWith(parsed(news.usage));
  turn.dataset.state = news.state;
  turn.dataset.mark = news.mark;
  if (wasAtBottom) toBottom();
}

function showStatus(turn, status, waiting) {
  const shown = turn.querySelector(".status");
  if (shown.textContent !== status) shown.textContent = status;
  turn.querySelector(".progress").classList.toggle("waiting", waiting);
}

async function answerTo(url, options) {
  const response = await fetch(url, { ...options, headers: { Accept: "application/json" } });
  if (response.status >= 500) throw new Error(response.statusText);
  if (response.headers.get("Content-Type")?.includes("json")) return response.json();
  return { error: "You are signed out. Sign in again in another tab, then reload this one." };
}

async function follow(turn) {
  while (turn.dataset.state !== "ended") {
    let news;
    try {
      news = await answerTo(`/chat/turns/${turn.id}/news?after=${turn.dataset.mark}`);
    } catch {
      showStatus(turn, "Waiting for the tenant to come back", true);
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
      continue;
    }
    if (news.error) return report(news.error);
    if (news.mark !== turn.dataset.mark) show(turn, news);
    showStatus(turn, news.status, news.waiting);
  }
  if (document.activeElement === document.body || turn.contains(document.activeElement)) {
    composer?.elements.prompt.focus({ preventScroll: true });
  }
}

async function send(form) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  report("");
  try {
    const answer = await answerTo(form.action, { method: "POST", body: new FormData(form) });
    const turn = form.closest(".turn");
    if (answer.error) {
      report(answer.error);
    } else if (answer.location) {
      form.reset();
      location.assign(answer.location);
    } else if (turn.dataset.state === "ended") {
      turn.dataset.state = "undoing";
      follow(turn);
    }
  } catch {
    report("The tenant did not answer. Nothing you typed is lost; try again.");
  } finally {
    form.ariaBusy = null;
  }
}

function showAttached() {
  const { attach } = composer.elements;
  const limit = Number(composer.dataset.maxBytes);
  if ([...attach.files].reduce((sum, file) => sum + file.size, 0) > limit) {
    report(`Attachments can come to ${limit / 2 ** 20} MiB. Put larger files in the shared folder.`);
    attach.value = "";
  }
  composer.querySelector(".attached").textContent = [...attach.files].map((f) => f.name).join(", ");
  composer.querySelector(".detach").hidden = attach.files.length === 0;
}

function showLane() {
  const { lane, destination } = composer.elements.model.selectedOptions[0].dataset;
  const mark = composer.querySelector(".lane .mark");
  mark.dataset.lane = lane;
  mark.textContent = `${lane} lane`;
  composer.querySelector(".destination").textContent = destination;
}

function prepareComposer() {
  const { prompt, attach, model } = composer.elements;
  prompt.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  attach.addEventListener("change", showAttached);
  composer.querySelector(".detach").addEventListener("click", () => {
    attach.value = "";
    showAttached();
    attach.focus();
  });
  if (model) {
    model.addEventListener("change", showLane);
    // Going back to the page restores the choice without a change event.
    addEventListener("pageshow", showLane);
  }
}

thread.addEventListener("submit", (event) => {
  event.preventDefault();
  send(event.target);
});
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing) return;
  document.querySelector('.turn[data-state="working"] .stop')?.requestSubmit();
});
if (composer) prepareComposer();
if (document.querySelector(".turn") && !location.hash) toBottom();
document.querySelectorAll('.turn:not([data-state="ended"])').forEach(follow);
