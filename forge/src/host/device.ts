// This window's Runtime: finding it, starting it, and what it says of the device.

import * as vscode from "vscode";
import type { Model, News } from "../wire";
import { Bridge, type BridgeEvent } from "./bridge";
import type { Facts } from "./notices";
import { programs } from "./programs";
import { Runtime } from "./runtime";

/** The zipapp's words, then those of Windows' launcher and of the Store's stub. */
const LACKS_PYTHON = /needs CPython|No (installed|suitable) Python|Python was not found/;

export class Device implements vscode.Disposable {
  facts = factsAtStart(null);
  models: Model[] = [];
  readonly changed = new vscode.EventEmitter<void>();
  readonly news = new vscode.EventEmitter<{ turn: string; news: News }>();
  /** The Runtime has started, or the link has come up. */
  readonly reached = new vscode.EventEmitter<"runtime" | "tenant">();
  readonly #log = vscode.window.createOutputChannel("Obsigen");
  #runtime: Runtime | null = null;
  #bridge: Bridge | null = null;
  #starting: Promise<void> | null = null;

  constructor(private readonly zipapp: string) {}

  get isStarted(): boolean {
    return this.#starting !== null;
  }

  get isRunning(): boolean {
    return this.#bridge !== null;
  }

  get runtime(): Runtime {
    if (!this.#runtime || !this.#bridge) throw notRunning();
    return this.#runtime;
  }

  get bridge(): Bridge {
    if (!this.#bridge) throw notRunning();
    return this.#bridge;
  }

  /** One start at a time, each after the last Runtime has stopped its turns. */
  start(folder: string | null): Promise<void> {
    this.#starting = (this.#starting ?? Promise.resolve()).then(() => this.#start(folder));
    return this.#starting;
  }

  async whenStarted(): Promise<void> {
    await this.#starting;
  }

  note(facts: Partial<Facts>): void {
    this.facts = { ...this.facts, ...facts };
    this.changed.fire();
  }

  /** Runs a command that changes the status, and shows the new one at once. */
  async change(...words: string[]): Promise<void> {
    try {
      await this.runtime.run(...words);
    } finally {
      await this.#bridge?.ask("status", {}).catch(() => undefined); // `unshare` restarts the Runtime
    }
  }

  async retry(): Promise<void> {
    if (!this.#bridge) return this.start(this.facts.folder);
    await Promise.all([this.bridge.ask("connect", {}), this.#checkFence(), this.#loadModels()]);
  }

  async stop(): Promise<void> {
    const bridge = this.#bridge;
    this.#runtime?.dispose();
    this.#runtime = this.#bridge = null;
    await bridge?.ended;
  }

  dispose(): void {
    void this.stop();
  }

  async #start(folder: string | null): Promise<void> {
    await this.stop();
    this.note(factsAtStart(folder));
    if (folder === null) return;
    const runtimePath = userSetting("runtimePath");
    const workspace = (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => uri.fsPath);
    const choice = { runtimePath, pythonPath: userSetting("pythonPath"), zipapp: this.zipapp, workspace };
    let cause: string | null = null;
    for (const program of programs(choice)) {
      const runtime = (this.#runtime = new Runtime(program, (line) => this.#log.appendLine(line)));
      const bridge: Bridge = new Bridge(runtime, folder, (event) => {
        if (this.#runtime !== runtime) return;
        this.#bridge = bridge;
        this.#hear(event);
      });
      if (await bridge.started) {
        this.#serve(bridge);
        return;
      }
      cause = await bridge.ended;
    }
    const lacksPython = cause === null || LACKS_PYTHON.test(cause);
    this.note({ failure: { kind: runtimePath ? "setting" : lacksPython ? "python" : "stopped", cause } });
  }

  #serve(bridge: Bridge): void {
    this.reached.fire("runtime");
    this.#checkFence().catch(() => undefined); // if the Runtime is at fault, the status tells
    void bridge.ended.then(async (cause) => {
      if (this.#bridge !== bridge) return;
      // The next Runtime stops a turn that this one left at work, which could otherwise go on unseen.
      if (this.facts.status?.at_work.length) return this.start(this.facts.folder);
      await this.stop();
      this.note({ failure: { kind: "stopped", cause: cause.split("\n").at(-1) ?? null }, status: null });
    });
  }

  #hear(event: BridgeEvent): void {
    if (event.event === "news") this.news.fire(event);
    if (event.event === "broken") this.note({ failure: { kind: "files", cause: event.message } });
    if (event.event !== "status") return;
    const [before, now] = [this.facts.status, event.status];
    this.note({ status: now, failure: null });
    if (before?.share && !now.share) void this.start(this.facts.folder); // which lets go of the link
    if (now.share && !before?.share) this.bridge.ask("connect", {}).catch(() => undefined);
    if (now.share && now.online && !(before?.share && before.online)) {
      void this.#loadModels();
      this.reached.fire("tenant");
    }
  }

  async #checkFence(): Promise<void> {
    this.note({ fenceFault: await this.bridge.ask("fence", {}) });
  }

  async #loadModels(): Promise<void> {
    try {
      this.models = ((await this.bridge.ask("get", { route: "options" })) as { models: Model[] }).models;
      this.note({ models: this.models.length });
    } catch (error) {
      this.note({ models: messageOf(error) });
    }
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

function factsAtStart(folder: string | null): Facts {
  const unknown = {
    failure: null,
    status: null,
    signingIn: null,
    typedTenant: "",
    fenceFault: null,
    models: null,
  };
  return { platform: process.platform, folder, ...unknown };
}

/** A workspace's own value, which a turn could have written, is never read. */
function userSetting(name: string): string {
  const value = vscode.workspace.getConfiguration("obsigen").inspect(name)?.globalValue;
  return typeof value === "string" ? value.trim() : "";
}

function notRunning(): Error {
  return new Error("The Runtime is not running. Open the Obsigen Forge panel, which says why.");
}
