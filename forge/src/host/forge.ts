// Joins the parts: what the panel shows, and what each of its messages and each command does.

import * as vscode from "vscode";
import type { FromPanel, NextStep, Turn } from "../messages";
import type { Attachment } from "../wire";
import { Attachments } from "./attachments";
import { Consent } from "./consent";
import { Conversation } from "./conversation";
import { type Device, messageOf } from "./device";
import type { Documents } from "./documents";
import type { Login } from "./login";
import { isFenced, noticeFor } from "./notices";
import { Reviews } from "./reviews";
import { Turns } from "./turns";
import type { View } from "./view";
import type { Workspace } from "./workspace";

export interface Parts {
  device: Device;
  documents: Documents;
  login: Login;
  view: View;
  workspace: Workspace;
}

export class Forge {
  readonly attachments: Attachments;
  readonly conversation: Conversation;
  readonly turns: Turns;
  readonly #consent: Consent;
  readonly #reviews: Reviews;
  /** Stop can be pressed before the tenant has named the turn. */
  #sending: "no" | "yes" | "then stop" = "no";
  #error = "";

  constructor(private readonly parts: Parts) {
    const { device, documents, view, workspace } = parts;
    this.attachments = new Attachments(device, workspace);
    this.turns = new Turns(device);
    this.conversation = new Conversation(device, this.turns, workspace);
    this.#consent = new Consent(device);
    this.#reviews = new Reviews(device, documents, view);
    view.received.event((message) => void this.#receive(message));
    device.changed.event(() => this.#showAll());
    device.reached.event((reached) => reached === "tenant" && void this.conversation.refresh());
    this.conversation.changed.event(() => this.#showAll());
    this.attachments.changed.event(() => this.#showState());
    this.turns.failed.event((message) => this.showError(message));
    this.turns.changed.event((id) => this.#showTurn(id));
    this.#reviews.changed.event((review) =>
      review ? view.post({ type: "review", review }) : this.#showState(),
    );
    this.#consent.changed.event(({ opened }) => {
      this.#showQuestions();
      if (opened) void view.reveal();
    });
  }

  showError(message: string): void {
    this.#error = message;
    this.#showState();
  }

  /** With no name, the open conversation's turn, or else all that are at work in this folder. */
  async stop(turn: string | null): Promise<void> {
    if (!turn && this.#sending !== "no") {
      this.#sending = "then stop";
      return;
    }
    const atWork = this.turns.atWork.map((each) => each.turn);
    const shown = this.conversation.turns.filter(({ state }) => state.can.includes("stop"));
    const own = new Set([
      ...shown.map(({ news }) => news.turn),
      ...atWork.filter((id) => this.conversation.has(id)),
    ]);
    await Promise.all((turn ? [turn] : own.size ? [...own] : atWork).map((id) => this.turns.stop(id)));
  }

  async #receive(message: FromPanel): Promise<void> {
    const isTheUsers = !["draft", "refresh", "ready", "reading", "review"].includes(message.type);
    if (this.#error && isTheUsers) this.showError("");
    try {
      await this.#act(message);
    } catch (error) {
      if (message.type !== "refresh") this.showError(messageOf(error));
    }
  }

  async #act(message: FromPanel): Promise<unknown> {
    const { attachments, conversation } = this;
    switch (message.type) {
      case "ready":
        return this.#greet();
      case "draft":
        this.parts.workspace.message = message.draft;
        return;
      case "step":
        return this.#take(message.step, message.tenant);
      case "send": {
        const { prompt, mode, model } = message;
        return this.#send(prompt, false, (attach) => conversation.send(prompt, mode, model, attach));
      }
      case "accept": {
        const { prompt, turn } = message;
        return this.#send(prompt, true, (attach) => conversation.accept(turn, prompt, attach));
      }
      case "stop":
        return this.stop(message.turn);
      case "show":
        return conversation.open(message.conversation);
      case "pickFolders":
        return conversation.pickFolders();
      case "attach":
        return attachments.pick();
      case "paste":
        return attachments.addImage(message.name, message.image);
      case "detach": {
        attachments.remove(message.id);
        return;
      }
      case "answer": {
        this.#consent.answer(message.id, message.answer);
        return;
      }
      case "reading": {
        this.#consent.noteReading(message.id);
        return;
      }
      case "refresh":
        return Promise.all([this.#loadReviews(), conversation.hasBegun && conversation.refresh()]);
      case "review":
        return this.#reviews.load(message.turn);
      case "file":
        return this.#reviews.useFile(message.turn, message.path, message.action);
      case "reverse":
        await this.#reviews.reverse(message.turn, message.action, message.path, message.force);
        return this.#loadReviews(); // other turns' paths may be in force again
      case "whole":
        return this.#showWhole(message.turn, message.step);
    }
  }

  async #greet(): Promise<void> {
    this.parts.view.post({ type: "draft", draft: this.parts.workspace.message });
    const starting = this.parts.workspace.ensureStarted();
    for (const review of this.#reviews.all) this.parts.view.post({ type: "review", review });
    this.#showQuestions();
    this.#showAll();
    await starting;
  }

  async #take(step: NextStep, tenant: string): Promise<unknown> {
    const { device, login } = this.parts;
    const run = vscode.commands.executeCommand;
    const steps: Record<NextStep, () => unknown> = {
      signIn: () => login.signIn(tenant.trim() || (device.facts.status?.tenant ?? "")),
      cancelSignIn: () => login.cancel(),
      share: () => device.change("share", "--", device.facts.folder ?? ""),
      resume: () => device.change("resume"),
      retry: () => device.retry(),
      openFolder: () => run("vscode.openFolder"),
      settings: () => run("workbench.action.openSettings", "@ext:obsigen.obsigen-forge"),
    };
    return await steps[step]();
  }

  /** What was typed and attached stays until the tenant has taken it. */
  async #send(
    prompt: string,
    acceptsPlan: boolean,
    start: (attach: Attachment[]) => Promise<string>,
  ): Promise<void> {
    const notice = noticeFor(this.parts.device.facts);
    if (this.#sending !== "no" || (notice && !notice.passable)) return;
    const ids = this.attachments.listed.map(({ id }) => id);
    this.#sending = "yes";
    this.#showState();
    try {
      const turn = await start(this.attachments.outgoing);
      this.attachments.remove(...ids);
      this.parts.view.post({ type: "sent", prompt, acceptsPlan });
      if ((this.#sending as string) === "then stop") await this.turns.stop(turn);
    } catch (error) {
      this.turns.lookForOthers(); // it may have started all the same
      throw error;
    } finally {
      this.#sending = "no";
      this.#showState();
    }
  }

  async #showWhole(turn: string, number: number): Promise<void> {
    const route = `turns/${turn}/steps/${number}`;
    const step = (await this.parts.device.bridge.ask("get", { route })) as Record<string, object>;
    const parts = Object.entries<unknown>({ ...step.arguments, ...step.result }).map(
      ([name, value]) => `${name}:\n${typeof value === "string" ? value : JSON.stringify(value)}\n`,
    );
    await this.parts.documents.showText(`Step ${number}.txt`, parts.join("\n"));
  }

  /** A turn may have ended, or been undone elsewhere. */
  async #loadReviews(): Promise<void> {
    if (!this.parts.device.facts.status) return;
    const settled = this.conversation.turns.filter(isSettled).map(({ news }) => news.turn);
    await this.#reviews.refresh(settled.reverse());
  }

  #showAll(): void {
    this.parts.view.post({ type: "turns", turns: this.conversation.turns });
    this.#showState();
    this.#attend();
    this.#loadReviews().catch((error: unknown) => this.#tellUnlessRestarting(error));
  }

  #showTurn(id: string | null): void {
    const turn = id && this.conversation.has(id) ? this.turns.get(id) : undefined;
    if (turn) this.parts.view.post({ type: "turn", turn });
    if (turn && isSettled(turn) && !turn.news.draft) {
      this.#reviews.load(turn.news.turn).catch((error: unknown) => this.#tellUnlessRestarting(error));
    }
    this.#showState();
  }

  #tellUnlessRestarting(error: unknown): void {
    if (this.parts.device.isRunning) this.showError(messageOf(error));
  }

  /** The conversation's folders, and while a turn is at work those of the conversation before. */
  #attend(): void {
    const { share, shares = [] } = this.parts.device.facts.status ?? {};
    const earlier = this.turns.atWork.length ? this.#consent.folders : [];
    const { folders } = this.conversation;
    const wanted = shares.filter(
      ({ name, path }) => path === share?.path || folders.includes(name) || earlier.includes(path),
    );
    this.#consent.attend(share ? wanted.map(({ path }) => path) : []);
  }

  #showState(): void {
    const { facts, models } = this.parts.device;
    const { conversation } = this;
    const isShown = ({ turn }: { turn: string }) => conversation.has(turn);
    const state = {
      notice: noticeFor(facts),
      folder: facts.status?.share?.name ?? "",
      folders: conversation.folders,
      canPickFolders: !conversation.hasBegun && (facts.status?.shares.length ?? 0) > 1,
      elsewhere: this.#sending === "no" ? this.turns.atWork.filter((each) => !isShown(each)) : [],
      deviceTurns: this.#reviews.deviceTurns.filter((each) => !isShown(each)),
      isOnline: facts.status?.online ?? false,
      isFenced: isFenced(facts),
      isClosed: conversation.isClosed,
      models,
      model: conversation.model,
      attachments: this.attachments.listed,
      // Until its first news, a turn that has started is still a message on its way.
      sending:
        this.#sending !== "no" ||
        this.turns.atWork.some((each) => isShown(each) && !this.turns.get(each.turn)),
      error: this.#error,
    };
    this.parts.view.post({ type: "state", state });
  }

  #showQuestions(): void {
    const own = this.parts.device.facts.status?.at_work ?? [];
    const questions = this.#consent.questions.map((question) => {
      const title = own.find(({ turn }) => turn === question.turn)?.title ?? "";
      return { ...question, typed: title === "" ? null : title };
    });
    this.parts.view.post({ type: "questions", questions });
    this.parts.view.countQuestions(questions.length);
  }
}

/** Its changes can be shown: no more are coming for now. */
function isSettled({ news, state }: Turn): boolean {
  return news.mode === "code" && (state.name !== "working" || news.phase === "reviewing");
}
